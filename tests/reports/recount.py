"""Totals counted afresh from whole results, to check the ones that the programs keep."""

from collections import Counter

from tbscreen.reports.indicators import counts_by_day, first_release, workloads_of


def counts_in(period, results):
    days = counts_by_day(results)
    return sum((counts for day, counts in days.items() if day in period), Counter())


def workloads(results):
    return workloads_of(Counter(filter(None, map(first_release, results))))

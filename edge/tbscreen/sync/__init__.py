"""Delivery of records to the regional laboratory, by network or USB stick."""

// What makes a screen hard to use in gloves, as a list.
() => {
  const faults = [], name = (e) => e.outerHTML.slice(0, 120);
  const shown = (e) => e.checkVisibility() && e.type !== "hidden";
  for (const e of [...document.querySelectorAll("a, button, input, select, summary")].filter(shown)) {
    const { width, height } = e.getBoundingClientRect();
    if (width < 47.9 || height < 47.9) faults.push(`${width}x${height} target: ${name(e)}`);
    const label = e.ariaLabel || e.innerText || e.labels?.[0]?.innerText || e.querySelector("img")?.alt;
    if (!label) faults.push(`no words: ${name(e)}`);
  }
  for (const e of [...document.querySelectorAll("html, body, body *")].filter(shown)) {
    const style = getComputedStyle(e);
    const cut = style.textOverflow === "ellipsis" || e.matches("input, select") || e.closest("svg");
    if (!cut && e.clientWidth && e.scrollWidth > e.clientWidth + 1) faults.push(`too wide: ${name(e)}`);
  }
  for (const e of document.querySelectorAll(".badge, .notice, .chip")) {
    if (!e.querySelector(".icon") || !e.textContent.trim()) faults.push(`colour alone: ${name(e)}`);
  }
  return faults;
}

// A click on a heading sorts its table: numbers from the highest, names from A. Cells with no value stay last.
const NUMBER = /^\[?([-+]?\d[\d,]*(?:\.\d+)?)(?:, .*\])?$/;  // an interval sorts by its low end
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0], column = heading.cellIndex;
  const rows = [...body.rows].map(row => ({ row, text: row.cells[column].textContent }));
  const filled = rows.filter(({ text }) => text !== "" && text !== "-");
  const numeric = column > 0 && filled.every(({ text }) => NUMBER.test(text));
  const value = text => parseFloat(NUMBER.exec(text)[1].replaceAll(",", ""));
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
  filled.sort((a, b) => (descending ? -1 : 1) * (numeric ? value(a.text) - value(b.text) : collator.compare(a.text, b.text)));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = descending ? "descending" : "ascending";
  for (const { row } of new Set([...filled, ...rows])) body.append(row);
}

for (const heading of document.querySelectorAll("th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading));
}

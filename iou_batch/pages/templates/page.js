"use strict";
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
  const hasValue = (cell) => "value" in cell.dataset;
  cells.sort((a, b) => {
    if (hasValue(a) !== hasValue(b)) return hasValue(b) - hasValue(a); // blanks go last
    if (hasValue(a)) return sign * (a.dataset.value - b.dataset.value);
    return sign * collator.compare(a.textContent, b.textContent);
  });
  body.append(...cells.map((cell) => cell.parentElement));
}

function enlarge(button, { clientX, clientY, detail }) {
  const card = button.closest(".card");
  const before = button.getBoundingClientRect();
  // A picture that outgrows its card scrolls to the spot that was tapped. A key taps the middle.
  const across = detail ? (clientX - before.left) / before.width : 0.5;
  const down = detail ? (clientY - before.top) / before.height : 0.5;
  button.setAttribute("aria-expanded", card.classList.toggle("large"));
  const mount = button.parentElement;
  mount.scrollTo(
    across * button.offsetWidth - mount.clientWidth / 2,
    down * button.offsetHeight - mount.clientHeight / 2,
  );
  card.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const heading = target.closest(".sortable thead th");
  const picture = target.closest("button.picture");
  if (heading) sortBy(heading);
  if (picture) enlarge(picture, event);
  if (target.id === "markings") document.body.classList.toggle("unmarked", !target.checked);
});

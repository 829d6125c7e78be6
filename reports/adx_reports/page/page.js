// The address holds what is open and how the page is filtered: #finding-1f2e?q=stat&harm=lost+data
const filter = document.getElementById("filter");
const search = filter.elements.q;
const FACETS = ["harm", "target", "status"].filter((name) => filter.elements[name]);
const items = [...document.querySelectorAll(".item")];
let texts;
let anchor = "";

// What is inside `noscript` is this page's own escaped markup, kept as text until it shows.
function build(root) {
  for (const waiting of root.querySelectorAll("noscript")) {
    if (waiting.closest("details:not([open])")) continue;
    const holder = waiting.parentElement;
    waiting.outerHTML = waiting.textContent;
    for (const pre of holder.querySelectorAll("pre:has(mark)")) {
      pre.scrollTop = pre.querySelector("mark").offsetTop - pre.clientHeight / 3;
    }
  }
}

function applyFilter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const facets = FACETS.map((name) => [name, filter.elements[name].value]).filter(([, value]) => value);
  if (words.length) {
    texts ??= items.map((item) => `${item.firstElementChild.textContent} ${item.dataset.words}`.toLowerCase());
  }
  let count = 0;
  items.forEach((item, index) => {
    const fits = ([name, value]) => !(name in item.dataset) || item.dataset[name].split("|").includes(value);
    const shown = facets.every(fits) && words.every((word) => texts[index].includes(word));
    item.classList.toggle("filtered", !shown);
    count += shown;
  });
  const empty = (part) => !part.querySelector(".item:not(.filtered)");
  for (const batch of document.querySelectorAll(".batch")) batch.classList.toggle("filtered", empty(batch));
  for (const note of document.querySelectorAll(".nothing")) note.hidden = !empty(note.parentElement);
  for (const section of document.querySelectorAll("main > section")) {
    // A section stays while its own filter is set, since that may be why nothing in it matches.
    const narrowed = section.querySelector(":checked:not([value=''])");
    section.classList.toggle("filtered", words.length > 0 && empty(section) && !narrowed);
  }
  const matches = `${count.toLocaleString("en")} ${count === 1 ? "match" : "matches"}. Escape clears the search.`;
  document.getElementById("matches").textContent = words.length ? matches : "";
}

function saveAddress() {
  const query = new URLSearchParams([...new FormData(filter)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", `#${anchor}${query && "?"}${query}`);
}

function followAddress() {
  const [id, ...query] = location.hash.slice(1).split("?");
  const wanted = new URLSearchParams(query.join("?"));
  filter.reset();
  for (const name of ["q", ...FACETS]) filter.elements[name].value = wanted.get(name) ?? "";
  applyFilter();
  anchor = id;
  const target = document.getElementById(id);
  if (!target) return;
  if (target.closest(".filtered")) {
    filter.reset();
    applyFilter();
  }
  for (let part = target; part; part = part.parentElement.closest("details")) {
    if (part.matches("details")) part.open = true;
  }
  build(target);
  document.querySelector(".linked")?.classList.remove("linked");
  target.classList.add("linked");
  const start = target.matches("details") ? target.firstElementChild : target;
  if (start === target) target.tabIndex = -1;
  start.focus({ preventScroll: true });
  target.scrollIntoView();
}

async function copy(button) {
  const pre = button.closest("figure").querySelector("pre");
  try {
    await navigator.clipboard.writeText(pre.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(pre);
    button.textContent = "Selected: press Ctrl+C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function refilter(field) {
  anchor = field === search ? "" : field.closest("section").id;
  applyFilter();
  saveAddress();
  if (field === search) scrollTo(0, 0);
}

document.addEventListener("toggle", (event) => event.target.open && build(event.target), true);
document.addEventListener("input", (event) => refilter(event.target));
document.addEventListener("click", (event) => {
  const [button, summary, link] = [".copy", "summary", "a[href^='#']"].map((kind) => event.target.closest(kind));
  if (button) copy(button);
  if (summary) {
    anchor = summary.parentElement.open ? "" : summary.parentElement.id;
    saveAddress();
  }
  // A link to the present address raises no `hashchange`.
  if (link?.hash === location.hash) followAddress();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape" && search.value) {
    search.value = "";
    refilter(search);
  }
});
filter.addEventListener("submit", (event) => {
  event.preventDefault();
  document.querySelector(".item:not(.filtered) > summary")?.focus();
});
addEventListener("hashchange", followAddress);

// The page is whole without this script, so its controls show only once they can work.
document.documentElement.classList.add("scripted");
build(document);
if (location.hash) {
  history.scrollRestoration = "manual";
  followAddress();
}

// The page is whole without this script, so the filter shows only once it can work.
const filter = document.getElementById("filter");
const rows = [...document.querySelectorAll(".operation")];

function applyFilter() {
  const outcome = filter.elements.outcome.value;
  const words = filter.elements.words.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const hasOutcome = !outcome || row.dataset.outcomes.split(" ").includes(outcome);
    const hasWords = words.every((word) => row.dataset.words.toLowerCase().includes(word));
    row.classList.toggle("filtered", !(hasOutcome && hasWords));
  }
  document.getElementById("nothing").hidden = rows.some((row) => !row.classList.contains("filtered"));
}

filter.hidden = false;
filter.addEventListener("input", applyFilter);
filter.addEventListener("submit", (event) => event.preventDefault());
// A browser restores the form on reload and on going back.
addEventListener("pageshow", applyFilter);

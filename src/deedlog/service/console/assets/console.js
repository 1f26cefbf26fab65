// Makes the slider move the page as it is dragged. The server renders every state; this only swaps it in.
const slider = document.getElementById("slider");
const stops = slider.dataset.stops.split(" ");
let isLoading = false;

async function show(offset) {
  const address = `${location.pathname}?at=${offset}`;
  const answer = await fetch(address, { headers: { accept: "text/html" } }).catch(() => null);
  if (!answer?.ok) {
    location.assign(address); // Its page says what is wrong.
    return false;
  }
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const id of ["timeline", "share"]) document.getElementById(id).replaceWith(page.getElementById(id));
  document.getElementById("moment").textContent = page.getElementById("moment").textContent;
  document.getElementById("offset").value = offset;
  slider.setAttribute("aria-valuetext", `Event ${offset}`);
  history.replaceState(null, "", address);
  document.querySelector("#timeline tbody tr:last-child").scrollIntoView({ block: "nearest" });
  return true;
}

// One request at a time, and then the place that the slider has reached meanwhile.
slider.addEventListener("input", async () => {
  if (isLoading) return;
  isLoading = true;
  let shown;
  while (shown !== slider.value && (await show(stops[(shown = slider.value)])));
  isLoading = false;
});

document.querySelector("#timeline .now")?.scrollIntoView({ block: "nearest" });

// Every page works without this script. The server renders every state, and the script only fetches one sooner.

async function load(address) {
  const answer = await fetch(address, { headers: { accept: "text/html" } }).catch(() => null);
  return answer?.ok ? new DOMParser().parseFromString(await answer.text(), "text/html") : null;
}

// Moves a timeline as its slider is dragged.
function follow(slider) {
  let isLoading = false;
  let isHeld = false;
  let fresh = null;

  async function show(offset) {
    const address = location.pathname + (offset && `?at=${offset}`);
    const page = await load(address);
    if (!page) {
      location.assign(address); // Its page says what is wrong.
      return false;
    }
    for (const id of ["timeline", "share"]) document.getElementById(id).replaceWith(page.getElementById(id));
    const moment = page.getElementById("moment").textContent;
    document.getElementById("moment").textContent = moment;
    slider.setAttribute("aria-valuetext", moment);
    for (const box of document.getElementsByName("at")) box.value = document.getElementById("timeline").dataset.at;
    history.replaceState(null, "", address);
    document.querySelector("#timeline tbody tr:last-child").scrollIntoView({ block: "nearest" });
    fresh = page.getElementById("slider");
    return true;
  }

  // The stops are those near the offset, so they move with it, but not under a finger.
  function recenter() {
    if (!fresh || isHeld || isLoading) return;
    Object.assign(slider, { max: fresh.max, value: fresh.value }).dataset.stops = fresh.dataset.stops;
    fresh = null;
  }

  // One request at a time, and then the place that the slider has reached meanwhile.
  slider.addEventListener("input", async () => {
    if (isLoading) return;
    isLoading = true;
    let shown;
    while (shown !== slider.value && (await show(slider.dataset.stops.split(",")[(shown = slider.value)])));
    isLoading = false;
    recenter();
  });
  slider.addEventListener("pointerdown", () => (isHeld = true));
  for (const end of ["pointerup", "change"]) slider.addEventListener(end, () => ((isHeld = false), recenter()));
  if (slider.value !== slider.defaultValue) slider.dispatchEvent(new Event("input")); // Moved before this script came.
  document.querySelector("#timeline .now")?.scrollIntoView({ block: "nearest" });
}

// Shows a job's progress, and then its result, unless loading that would wipe what someone has typed.
async function watch(notice) {
  const address = notice.dataset.working;
  for (;;) {
    await new Promise((resume) => setTimeout(resume, 2000));
    const page = await load(address);
    const progress = page?.querySelector("[data-working]");
    if (!progress) {
      const fields = [...document.querySelectorAll("input:not([type=hidden])")];
      const isTyped = fields.some((each) => each.value !== each.defaultValue || ("draft" in each.dataset && each.value));
      if (page && !isTyped && !document.querySelector("[data-stray-draft]")) location.replace(address);
      notice.firstChild.textContent = page ? "It has finished. Your text is still here. " : "The server does not answer. ";
      return;
    }
    notice.replaceChildren(...progress.childNodes);
  }
}

document.querySelectorAll("#slider").forEach(follow);
document.querySelectorAll("[data-working]").forEach(watch);

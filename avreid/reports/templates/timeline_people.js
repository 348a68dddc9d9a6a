// The cards, the stretches to check, and the names file.

// Less than this many seconds is too little to judge a stretch by.
const SHORTEST_CHECK = 1;

const personOf = (element) => Number(element.closest("[data-person]").dataset.person);
const showPlayer = () => $("#player").scrollIntoView({ block: "nearest" });

// The face is copied from the recording to a canvas, which a file:// page may draw but not read.
async function drawPortrait(canvas) {
  const [index, time, x, y, side] = JSON.parse(canvas.parentElement.dataset.portrait);
  const media = await openMedia(recordings[index]);
  if (!media) return;
  const { element, video, rotation, origin } = media;
  // Just past the frame's start, which was rounded.
  if (video) video.currentTime = origin + time + 0.005;
  if (!video || (video.videoWidth && origin + time <= video.duration && (await succeeds(video, "seeked")))) {
    const [width, height] = recordings[index].size;
    const [ownWidth, ownHeight] = rotation % 180 ? [height, width] : [width, height];
    const context = canvas.getContext("2d"), scale = canvas.width / side;
    context.setTransform(scale, 0, 0, scale, scale * (width / 2 - x), scale * (height / 2 - y));
    context.rotate((rotation * Math.PI) / 180);
    context.drawImage(element, -ownWidth / 2, -ownHeight / 2, ownWidth, ownHeight);
    canvas.classList.add("drawn");
  }
  closeMedia(media);
}

// One at a time, and only those in sight: each needs a decoder of its own.
let portraits = Promise.resolve();
const inSight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inSight.unobserve(target);
    portraits = portraits.then(async () => {
      await drawPortrait(target).catch(console.error);
      target.previousSibling.textContent = target.matches(".drawn") ? "" : "no picture";
    });
  }
});
const watchPortraits = () => $$("canvas:not(.drawn)").forEach((canvas) => inSight.observe(canvas));
events.addEventListener("located", watchPortraits);

for (const element of $$("[data-person]")) colour(element, personOf(element));
for (const button of $$("[data-portrait]")) {
  const [index, time] = JSON.parse(button.dataset.portrait);
  button.onclick = () => goTo(recordings[index], time).then(showPlayer);
}
for (const button of $$("[data-stretch]")) {
  const [index, start, end] = JSON.parse(button.dataset.stretch);
  const voice = button.matches(".voice");
  button.onclick = async () => {
    button.classList.add("played");
    await goTo(recordings[index], start, voice ? end : Math.max(end, start + SHORTEST_CHECK));
    // A voice needs no picture, so the card stays in sight unless there is trouble to read about.
    if (!player.media) $("#trouble").scrollIntoView({ block: "nearest" });
    else if (!voice) showPlayer();
  };
}

// As in avreid's other tables, an apostrophe stops a spreadsheet from running a name as a formula.
const cell = (text) => `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
const namesTable = () => `stranger,name\n${names.map((name, person) => (name ? `${labels[person]},${cell(name)}\n` : "")).join("")}`;
let savedTable = namesTable();

// A browser renames a second names.csv, and the command would then read the first. So the file is
// called after its content.
function namesFile() {
  const hash = [...namesTable()].reduce((sum, character) => (Math.imul(sum, 31) + character.codePointAt(0)) >>> 0, 0);
  return `names-${hash.toString(36)}.csv`;
}

function showNames() {
  for (const field of $$(".name")) names[personOf(field)] = field.value.trim();
  for (const label of $$(".who")) label.textContent = nameOf(personOf(label));
  const anyone = names.some(Boolean);
  $("#save").disabled = $("#copy").disabled = !anyone;
  $("#names-file").textContent = anyone ? namesFile() : "names.csv";
  $("#saved").textContent = !anyone ? "Type a name first." : namesTable() === savedTable ? `Saved as ${namesFile()}` : "Not saved yet.";
  $("#copy").textContent = "Copy command";
  draw();
}

goTo(recordings[0], 0);
watchPortraits();
if ($("#save")) {
  $("#strangers").oninput = showNames;
  $("#save").onclick = () => {
    savedTable = namesTable();
    // Without a byte order mark, Excel garbles accented names, and saves them so.
    const href = URL.createObjectURL(new Blob(["\ufeff", savedTable], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: namesFile() }).click();
    showNames();
  };
  $("#copy").onclick = async () => {
    // If the clipboard is refused, the command is left selected.
    getSelection().selectAllChildren($("#command"));
    await navigator.clipboard.writeText($("#command").textContent);
    $("#copy").textContent = "Copied";
  };
  window.addEventListener("beforeunload", (event) => {
    if (names.some(Boolean) && namesTable() !== savedTable) event.preventDefault();
  });
  showNames();
}

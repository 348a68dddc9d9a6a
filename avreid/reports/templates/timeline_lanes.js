// The lanes under the player: when each person is heard and seen.

const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400, 604800];
const TICK_PIXELS = 70;
// Zooming stops when about this many seconds are in view, or at this factor.
const CLOSEST_SECONDS = 10, MOST_ZOOM = 256;
const playhead = Object.assign(make("div", ""), { id: "playhead" });
const ticks = Object.assign(make("div", ""), { id: "ticks" });
let zoom = 1;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// One path holds all of a lane's stretches, so that thousands cost little.
function makeLane(kind, spans, description) {
  const { recording } = player;
  const path = svg("path", { d: spans.map(([start, end]) => `M${start} 0H${end}V1H${start}Z`).join("") });
  const lane = make("button", `lane ${kind}`, svg("svg", { viewBox: `0 0 ${recording.seconds} 1`, preserveAspectRatio: "none" }, path));
  lane.title = lane.ariaLabel = description;
  lane.tabIndex = spans.length ? 0 : -1;
  const step = (forwards) => {
    const span = forwards
      ? spans.find(([start]) => start > player.time + 0.01) ?? spans[0]
      : spans.findLast(([start]) => start < player.time - 0.5) ?? spans.at(-1);
    if (span) goTo(recording, span[0]);
  };
  lane.onclick = ({ detail, clientX }) => {
    const { left, width } = lane.getBoundingClientRect();
    // A click that the keyboard made has no position.
    if (detail) goTo(recording, ((clientX - left) / width) * recording.seconds);
    else step(true);
  };
  lane.onkeydown = (event) => {
    if (event.altKey || event.metaKey || !["ArrowLeft", "ArrowRight", " "].includes(event.key)) return;
    event.preventDefault();
    if (event.key === " ") playOrPause();
    else step(event.key === "ArrowRight");
  };
  return lane;
}

function drawLanes() {
  const { lanes, damage, kind } = player.recording;
  const rows = lanes.map(([person, seen, heard]) => {
    const row = colour(make("div", "row", make("div", "who", nameOf(person))), person);
    if (kind !== "photo") row.append(makeLane("heard", heard, `${labels[person]} is heard`));
    if (kind !== "sound") row.append(makeLane("seen", seen, `${labels[person]} is seen`));
    return row;
  });
  if (!rows.length) rows.push(make("p", "note", "Nobody was seen or heard."));
  if (damage.length) {
    const causes = [...new Set(damage.map(([, , cause]) => cause))].join("; ");
    // A file that was cut short is damaged from its end on, which must still show.
    const { seconds } = player.recording;
    const spans = damage.map(([start, end]) => [Math.min(start, 0.995 * seconds), Math.min(end, seconds)]);
    rows.push(make("div", "row", make("div", "", "Damaged"), makeLane("damaged", spans, causes), make("small", "", causes)));
  }
  const ruler = make("div", "row ruler", make("div", ""), ticks);
  ruler.hidden = playhead.hidden = $("#lane-bar").hidden = $("#keys").hidden = kind === "photo";
  $("#lanes").replaceChildren(ruler, ...rows, playhead);
  setZoom(1);
}

function setZoom(factor) {
  const { seconds } = player.recording;
  zoom = factor;
  $("#lanes").style.setProperty("--zoom", zoom);
  $("#zoom-out").disabled = zoom === 1;
  $("#zoom-in").disabled = zoom === MOST_ZOOM || seconds / zoom <= CLOSEST_SECONDS;
  const step = TICK_SECONDS.find((own) => (own / seconds) * ticks.clientWidth >= TICK_PIXELS) ?? seconds;
  const marks = Array.from({ length: Math.ceil(seconds / step - 0.5) }, (_, index) => {
    const mark = make("span", "", clock(index * step));
    mark.style.left = percent((index * step) / seconds);
    return mark;
  });
  ticks.replaceChildren(...marks);
  movePlayhead(true);
}

function movePlayhead(centre) {
  const view = $("#timeline"), at = player.time / player.recording.seconds;
  playhead.style.setProperty("--at", at);
  if (zoom === 1) return;
  const visible = ticks.clientWidth / zoom, x = at * ticks.clientWidth;
  if (centre || x < view.scrollLeft || x > view.scrollLeft + visible) view.scrollLeft = x - visible / 2;
}

events.addEventListener("open", drawLanes);
events.addEventListener("draw", () => movePlayhead(false));
window.addEventListener("resize", () => setZoom(zoom));
$("#zoom-in").onclick = () => setZoom(2 * zoom);
$("#zoom-out").onclick = () => setZoom(zoom / 2);

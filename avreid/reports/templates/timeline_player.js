// The player: one recording at a time, with boxes, names and speakers drawn over it.
// The page's scripts are joined into one module, in which this comes first.

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const { labels, recordings } = JSON.parse($("#data").textContent);
const COLOURS = ["#1f6fd0", "#c2500a", "#0a8060", "#a83a9c", "#85700a", "#6f55d0", "#c02a50", "#0b7a94"];
// A box stays for this many seconds beyond its track's first and last frames.
const BOX_MARGIN = 0.06;
const SKIP_SECONDS = 5;
const ADVICE = "Run avreid again with --pictures for a copy that plays.";

// What is typed on the cards, by person.
const names = labels.map(() => "");
const player = { recording: null, media: null, opening: null, time: 0, stopAt: Infinity };
// Fires "open" for a new recording, "draw" for a new time, and "located" for a file that was found.
const events = new EventTarget();

const nameOf = (person) => names[person] || labels[person];
const percent = (fraction) => `${100 * fraction}%`;
const during = (spans, time) => spans.some(([start, end]) => start <= time && time < end);

function clock(seconds) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two((seconds / 60) % 60)}`;
  return `${minutes}:${two(seconds % 60)}`;
}

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function colour(element, person) {
  element.dataset.person = person;
  element.style.setProperty("--colour", COLOURS[person % COLOURS.length]);
  return element;
}

// Resolves to whether the event came before an error.
function succeeds(element, event) {
  return new Promise((resolve) => {
    element.addEventListener(event, () => resolve(true), { once: true });
    element.addEventListener("error", () => resolve(false), { once: true });
  });
}

// The first of a recording's links that opens, or null.
async function openMedia({ kind, links }) {
  for (const { url, rotation } of links) {
    const element = document.createElement(kind === "photo" ? "img" : "video");
    Object.assign(element, { src: url, playsInline: true, preload: "metadata" });
    if (await succeeds(element, kind === "photo" ? "load" : "loadedmetadata")) {
      const video = kind === "photo" ? null : element;
      // avreid counts from a file's first timestamp, which need not be 0.
      return { element, video, rotation, origin: video?.currentTime ?? 0 };
    }
  }
  return null;
}

function closeMedia(media) {
  media?.video?.removeAttribute("src");
  media?.video?.load();
}

function showTrouble(text, mayHaveMoved = false) {
  $("#trouble").hidden = !text;
  $("#trouble p").textContent = text;
  $("#locate").hidden = !mayHaveMoved;
}

function open(recording) {
  closeMedia(player.media);
  Object.assign(player, { recording, media: null, time: 0 });
  $("#recordings").selectedIndex = recordings.indexOf(recording);
  $("#picture").replaceChildren();
  $("#screen").hidden = recording.kind === "sound";
  $("#controls").hidden = $("#speakers").hidden = recording.kind === "photo";
  $("#frame").style.setProperty("--ratio", recording.size[0] / recording.size[1]);
  $("#position").max = recording.seconds;
  showTrouble("");
  events.dispatchEvent(new Event("open"));
  const opening = openMedia(recording).then((media) => (player.opening === opening ? attach(media) : closeMedia(media)));
  player.opening = opening;
}

function attach(media) {
  const { title, kind, seconds, links, lanes } = player.recording;
  if (!links.length) return showTrouble("No recording was kept, so there is nothing to play. The lanes and boxes still work.");
  if (!media) return showTrouble(`This browser cannot open ${title}. It has moved, or its format is not supported. ${ADVICE}`, true);
  const { element, video, rotation, origin } = (player.media = media);
  element.style.rotate = `${rotation}deg`;
  element.classList.toggle("sideways", rotation % 180 !== 0);
  $("#picture").append(element);
  if (!video) element.alt = title;
  else {
    if (video.duration - origin < seconds - 1) showTrouble(`This browser cannot skip beyond ${clock(Math.max(video.duration - origin, 0))} in ${title}. ${ADVICE}`);
    if (kind === "video" && !video.videoWidth) showTrouble(`This browser cannot show the picture of ${title}. ${ADVICE}`);
    video.onplay = video.onpause = animate;
    // Animation frames stop in a hidden tab, and a sample must still end.
    video.ontimeupdate = () => {
      const silent = video.webkitAudioDecodedByteCount === 0 || video.mozHasAudio === false;
      const underWay = video.played.length && video.played.end(0) - video.played.start(0) > 1;
      if (silent && underWay && lanes.some(([, , heard]) => heard.length)) showTrouble(`This browser cannot play the sound of ${title}. ${ADVICE}`);
      follow();
    };
    video.onerror = () => showTrouble(`This browser cannot play ${title} past ${clock(player.time)}. ${ADVICE}`);
  }
  draw();
}

// Go to a time in a recording. With `end`, play up to it.
async function goTo(recording, start, end) {
  if (recording !== player.recording || player.media?.video?.error) open(recording);
  const time = Math.min(Math.max(start, 0), recording.seconds);
  Object.assign(player, { time, stopAt: end ?? Infinity });
  draw();
  await player.opening;
  const { video, origin } = player.media ?? {};
  if (!video || recording !== player.recording) return;
  video.currentTime = origin + time;
  // The boxes must belong to the picture, even where the browser stops short.
  if (origin + time > video.duration) player.time = Math.max(video.duration - origin, 0);
  draw();
  if (end !== undefined) play(video);
}

// A failure is reported by the error event, and an interruption is none.
const play = (video) => video.play().catch(() => {});

function playOrPause() {
  const video = player.media?.video;
  player.stopAt = Infinity;
  if (video?.paused) play(video);
  else video?.pause();
}

function follow() {
  const { video, origin } = player.media ?? {};
  if (video && !video.paused && !video.seeking) {
    player.time = video.currentTime - origin;
    if (player.time >= player.stopAt) video.pause();
  }
  draw();
}

let animation;
function animate() {
  cancelAnimationFrame(animation);
  follow();
  if (player.media?.video?.paused === false) animation = requestAnimationFrame(animate);
}

// [x, y, width, height] at a time, from a track's rows of [time, x, y, width, height].
function boxAt(rows, time) {
  const next = rows.findIndex(([own]) => own > time);
  const [before, after] = next < 0 ? [rows.at(-1), rows.at(-1)] : [rows[Math.max(next - 1, 0)], rows[next]];
  const share = before === after ? 0 : (time - before[0]) / (after[0] - before[0]);
  return before.map((value, index) => value + share * (after[index] - value)).slice(1);
}

function draw() {
  const { recording, time, media } = player;
  const [frameWidth, frameHeight] = recording.size;
  const speakers = recording.lanes.filter(([, , heard]) => during(heard, time)).map(([person]) => person);
  const inView = recording.tracks.filter(
    ([, rows]) => recording.kind === "photo" || (rows[0][0] - BOX_MARGIN <= time && time <= rows.at(-1)[0] + BOX_MARGIN),
  );
  const boxes = inView.map(([person, rows]) => {
    const [x, y, width, height] = boxAt(rows, time);
    const box = colour(make("div", "box", make("span", "tag", nameOf(person))), person);
    box.classList.toggle("speaking", speakers.includes(person));
    box.classList.toggle("low", y + height > 0.85 * frameHeight);
    // Near an edge, the name hangs inwards.
    box.style.setProperty("--anchor", percent(x < 0.1 * frameWidth ? 0 : x + width > 0.9 * frameWidth ? 1 : 0.5));
    Object.assign(box.style, {
      left: percent(x / frameWidth), width: percent(width / frameWidth),
      top: percent(y / frameHeight), height: percent(height / frameHeight),
    });
    return box;
  });
  const tags = speakers.map((person) => {
    const unseen = recording.kind === "video" && !inView.some(([other]) => other === person);
    return colour(make("span", "tag", nameOf(person), unseen ? " (not in view)" : ""), person);
  });
  $("#boxes").replaceChildren(...boxes);
  $("#speakers").replaceChildren(tags.length ? "Speaking:" : "Nobody is speaking", ...tags);
  $("#play").disabled = !media?.video;
  const action = media?.video?.paused === false ? "Pause" : "Play";
  // Replacing the text under a pressed pointer would lose the click.
  if ($("#play").textContent !== action) $("#play").textContent = action;
  $("#position").value = time;
  $("#position").ariaValueText = clock(time);
  $("#time").textContent = `${clock(time)} / ${clock(recording.seconds)}`;
  events.dispatchEvent(new Event("draw"));
}

$("#play").onclick = $("#screen").onclick = playOrPause;
$("#position").oninput = ({ target }) => goTo(player.recording, target.valueAsNumber);
$("#recordings").onchange = ({ target }) => goTo(recordings[target.selectedIndex], 0);
$("#locate input").onchange = ({ target }) => {
  const { recording, time } = player;
  if (!target.files.length) return;
  recording.links.unshift({ url: URL.createObjectURL(target.files[0]), rotation: recording.rotation });
  target.value = "";
  open(recording);
  goTo(recording, time);
  events.dispatchEvent(new Event("located"));
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey || target.matches(".name, select")) return;
  const skip = { ArrowLeft: -SKIP_SECONDS, ArrowRight: SKIP_SECONDS }[key];
  if (skip) goTo(player.recording, player.time + skip);
  else if (key.toLowerCase() === "k" || (key === " " && !target.matches("button, summary, [type=file]"))) playOrPause();
  else return;
  event.preventDefault();
});

// The episode on show. `row` is the frame that is asked for. The cursor moves only once every camera has drawn it.
const player = { cameras: [], detail: null, opening: null, loaded: null, row: 0, shown: null, clock: null, isDrawing: false, isDragging: false };

const WAYS_BACK = [
  [/^the review sheet/, "Undo that below, and it shows again after the next build."],
  [/which is dropped$/, "Keep it below, and it shows again after the next build."],
  [/`min_frames`/, "If a trim in the sheet made it so short, undo that below."],
  [/`where` needs .*label\./, "If its labels are wrong, correct them below."],
];

function marksOf(detail) {
  return detail.warnings
    .filter((warning) => warning.frames)
    .map(({ frames: [first, last], code, message }) => {
      const mark = Object.assign(element("div", "mark"), { title: plain(message) });
      mark.dataset.code = code;
      return placed(mark, first, last, detail);
    });
}

// The pauses that the next build would cut. Both ends of the range stay, so one that reaches an end is no pause.
const pausesWithin = ([first, last]) => player.detail.pauses.filter((pause) => pause[0] > first && pause[1] < last);

function drawPauses(range) {
  const { detail } = player;
  const pauses = pausesWithin(range).map(([first, last]) => {
    const title = `The next build cuts this pause of ${((last - first + 1) / page.listing.fps).toFixed(1)} s`;
    return placed(Object.assign(element("div", "pause"), { title }), first, last, detail);
  });
  const cuts = detail.cuts.map((row) => {
    const title = `A pause was cut out here, between source frames ${detail.source_rows[row - 1]} and ${detail.source_rows[row]}`;
    return placed(Object.assign(element("div", "seam"), { title }), row, row - 1, detail);
  });
  $("pauses").replaceChildren(...pauses, ...cuts);
}

function describe(episode) {
  const figures = [
    [episode.idle_share, (share) => `idle ${Math.round(100 * share)}%`],
    [episode.largest_jump, (jump) => `largest jump ${jump}`],
    [episode.smoothness, (value) => `smoothness ${value}`],
    [episode.tracking_error, (error) => `tracking error ${error} at a lag of ${episode.lag_frames}`],
    ...["frozen", "repeated", "dark"].map((kind) => [episode[`${kind}_share`] || null, (share) => `${kind} ${brief(100 * share)}%`]),
    [episode.split || null, (split) => `split ${split}`],
  ];
  $("title").textContent = episode.name;
  $("task").textContent = episode.tasks;
  $("measures").textContent = figures.flatMap(([value, told]) => (value === null ? [] : [told(value)])).join(" · ");
  const wayBack = WAYS_BACK.find(([cause]) => cause.test(episode.reason))?.[1] ?? "";
  $("absent").replaceChildren(...prose(`Not in this release: ${episode.reason}.\n${wayBack}`));
  $("absent").hidden = isPlayable(episode);
  $("playable").hidden = $("below").hidden = !isPlayable(episode);
}

function listWarnings(episode, detail) {
  const items = detail.warnings.map(({ code, message, frames }) => {
    const item = element("li", frames ? "timed" : "", element("span", "tag warn", shortCode(code)), " ", ...prose(message));
    item.title = plain(page.listing.meanings[code] ?? "");
    if (frames) item.addEventListener("click", () => (pause(), goTo(frames[0])));
    return item;
  });
  if (episode.near_duplicate_of) {
    const item = element("li", "timed", element("span", "tag", "near-duplicate"), ` of ${episode.near_duplicate_of}`);
    item.addEventListener("click", () => show(page.episodes.find((other) => other.name === episode.near_duplicate_of)));
    items.push(item);
  }
  $("warnings").replaceChildren(...items);
  $("marks").replaceChildren(...marksOf(detail));
  placed($("suggestion"), ...(detail.suggested ?? [0, -1]), detail);
}

// Nothing of the last episode may be seen under the name of the next.
function clearPlayer() {
  for (const camera of player.cameras) camera.clear();
  $("position").textContent = $("caption").textContent = "";
  $("detail").classList.add("loading");
}

function show(episode, row = 0) {
  player.loaded = load(episode, row);
}

async function load(episode, row) {
  const opening = (player.opening = {});
  Object.assign(player, { detail: null, shown: null });
  if (identityOf(episode) !== identityOf(page.current)) {
    forgetTyped();
    clearPlayer();
  }
  page.current = episode;
  delete $("detail").dataset.shown;
  $("detail").hidden = !episode;
  if (episode) scrollToCurrent();
  drawList();
  if (!episode) return;
  describe(episode);
  drawDecisions();
  if (!isPlayable(episode)) return;
  try {
    const index = episode.episode_index;
    const asked = ask(inRelease(`episodes/${index}`)).then((response) => response.json());
    const [detail, lines] = await Promise.all([asked, loadLines(index, episode.frames)]);
    // A camera may still be seeking in the episode before.
    while (player.isDrawing) await new Promise((resolve) => setTimeout(resolve, 2));
    if (player.opening !== opening) return;
    player.detail = detail;
    for (const camera of player.cameras) camera.open(index, detail);
    goTo(row);
    marking.ofSources.set(episode.key, detail.source_subtasks);
    $("detail").classList.remove("loading");
    listWarnings(episode, detail);
    drawGripperMoves(detail);
    makePlots(lines, episode, detail);
    drawDecisions();
    if (player.clock) play();
  } catch (error) {
    showProblem(error.message);
  }
}

async function goTo(row) {
  const { detail } = player;
  if (!detail) return;
  player.row = clamp(row, 0, detail.frames - 1);
  if (player.isDrawing) return;
  player.isDrawing = true;
  try {
    while (player.detail === detail && player.shown !== player.row) {
      const wanted = player.row;
      const images = await Promise.all(player.cameras.map((camera) => camera.image(wanted)));
      const isCurrent = player.detail === detail;
      if (isCurrent) player.cameras.forEach((camera, place) => camera.draw(images[place]));
      for (const image of images) image.close();
      if (!isCurrent) break;
      drawCursor((player.shown = wanted));
    }
  } catch (error) {
    pause();
    showProblem(error.message);
  } finally {
    player.isDrawing = false;
  }
}

function drawCursor(row) {
  const { frames, source_rows: sourceRows } = player.detail;
  const inSource = sourceRows && sourceRows[row] !== row ? ` · source frame ${sourceRows[row]}` : "";
  $("position").textContent = `frame ${row} of 0–${frames - 1} · ${(row / page.listing.fps).toFixed(2)} s${inSource}`;
  $("detail").style.setProperty("--at", (row + 0.5) / frames);
  $("detail").dataset.shown = `${page.current.name} ${row}`;
  readPlots(row);
  drawSubtaskAt(row);
}

// It plays the kept range without its pauses, and stays ready at its end, so the next episode starts by itself.
function play() {
  $("play").textContent = "Pause";
  const [first, last] = player.detail ? keptRows() : [0, 0];
  const start = player.row >= last || player.row < first ? first : player.row;
  const clock = (player.clock = { detail: player.detail, row: start, time: performance.now() });
  const tick = () => {
    if (player.clock !== clock || !clock.detail || player.detail !== clock.detail) return;
    const now = performance.now();
    // While the cameras wait for data, so does the clock.
    const isWaiting = player.shown === null || Math.abs(player.row - player.shown) > page.listing.fps * $("speed").value;
    if (!isWaiting) clock.row += (Math.min(now - clock.time, 200) / 1000) * page.listing.fps * $("speed").value;
    clock.time = now;
    const skipped = pausesWithin([first, last]).find(([from, to]) => from <= clock.row && clock.row < to + 1);
    if (skipped) clock.row = skipped[1] + 1;
    goTo(Math.min(Math.floor(clock.row), last));
    if (clock.row < last) return requestAnimationFrame(tick);
    clock.isAtEnd = true;
    $("play").textContent = "Play";
  };
  tick();
}

// It stops on the frame that was seen, not on one that is still to come.
function pause() {
  if (player.clock && !player.clock.isAtEnd && player.shown !== null) player.row = player.shown;
  player.clock = null;
  $("play").textContent = "Play";
}

const isPlaying = () => Boolean(player.clock && !player.clock.isAtEnd);
const togglePlay = () => (isPlaying() ? pause() : play());
const step = (frames) => (pause(), goTo(player.row + frames));

function nextWarning() {
  const starts = (player.detail?.warnings ?? []).flatMap(({ frames }) => frames?.[0] ?? []).sort((a, b) => a - b);
  if (starts.length) (pause(), goTo(starts.find((row) => row > player.row) ?? starts[0]));
}

function rowAt(track, event) {
  const { left, width } = track.getBoundingClientRect();
  return clamp(Math.floor(((event.clientX - left) / width) * player.detail.frames), 0, player.detail.frames - 1);
}

function dragTrim(end) {
  const rows = keptRows();
  const before = String(rows);
  return {
    move(row) {
      rows[end] = end ? Math.max(row, rows[0]) : Math.min(row, rows[1]);
      drawRange(rows);
      return rows[end];
    },
    finish: () => String(rows) !== before && trimTo(end ? [null, rows[1]] : [rows[0], null]),
  };
}

// Dragging on a track moves the cursor. A handle also moves that end of the trim, and a grip its subtask.
function drag(down) {
  const track = down.target.closest(".track");
  if (!track || !player.detail || down.button !== 0 || down.target.matches("button")) return;
  pause();
  const [{ detail }, done] = [player, new AbortController()];
  const end = [$("handle-in"), $("handle-out")].indexOf(down.target);
  let dragged = null;
  if (end >= 0) dragged = dragTrim(end);
  if (down.target.matches(".grip") && detail.source_rows) dragged = dragSubtask(down);
  const finish = () => {
    done.abort();
    player.isDragging = false;
    if (player.detail === detail) dragged?.finish();
    else drawDecisions();
  };
  const move = (event) => {
    if (player.detail !== detail) return finish(); // a key has shown another episode
    const row = rowAt(track, event);
    goTo(dragged ? dragged.move(row) : row);
  };
  player.isDragging = true;
  track.setPointerCapture(down.pointerId);
  track.addEventListener("pointermove", move, { signal: done.signal });
  track.addEventListener("lostpointercapture", finish, { signal: done.signal });
  if (!dragged) move(down);
}

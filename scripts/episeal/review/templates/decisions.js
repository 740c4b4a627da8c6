// Decisions go to the server one after another. The page then shows the sheet as it was really saved.
const saving = { queue: Promise.resolve(), undoable: [], count: 0, done: 0 };
const targets = () => (page.selected.size ? [...page.selected] : [page.current].filter((one) => one?.episode_id));
const forTargets = (value) => Object.fromEntries(targets().map((episode) => [episode.episode_id, value]));

function stateOf({ pending: { length: waiting }, problem, command, sheet }) {
  if (problem) return [element("b", "bad", "Not ready to build")];
  if (!waiting) return [`Up to date with ${sheet}`];
  return [`${counted(waiting, "decision")} not in this release. To build ${waiting === 1 ? "it" : "them"}: `, element("code", "", command)];
}

function takeSheet(sheet) {
  const hasNewTrims = page.sheet?.release === sheet.release && String(page.sheet.trims) !== String(sheet.trims);
  page.sheet = sheet;
  page.pending = new Set(sheet.pending);
  $("pending").replaceChildren(...stateOf(sheet));
  $("notice").replaceChildren(...prose(sheet.line ?? ""));
  $("notice").hidden = !sheet.line;
  showProblem(sheet.problem);
  const reasons = new Set(Object.values(sheet.cells).flatMap((cells) => cells.drop_reason ?? []));
  $("reasons").replaceChildren(...[...reasons].slice(0, MOST_OPTIONS).map((reason) => new Option(reason)));
  $("label-names").replaceChildren(...sheet.labels.map((name) => new Option(name)));
  $("label-name").value ||= sheet.labels[0] ?? "";
  fillOptions($("split"), "Recipe's split", sheet.splits);
  $("split").hidden = !sheet.splits.length;
  if (hasNewTrims) show(page.current, player.row); // for the pauses that the recipe now cuts
}

// A build that starts, or a tab that closes, while this shows would miss the latest decisions.
function showSaving() {
  $("saving").hidden = saving.done === saving.count;
}

// `edits` may be a function, for a change that depends on those before it. `onSaved` gets the cells before and after.
function save(edits, onSaved = remember) {
  const { release } = page.listing;
  const shown = page.fingerprints;
  const hasTicks = page.selected.size > 0;
  saving.count += 1;
  showSaving();
  saving.queue = saving.queue.then(async () => {
    const changes = typeof edits === "function" ? edits() : edits;
    const names = Object.keys({ ...changes.cells, ...changes.ranges });
    const seen = changes.seen ?? Object.fromEntries(names.map((name) => [name, shown.get(name)]));
    try {
      if (names.length) {
        const body = JSON.stringify({ release, ...changes, seen });
        const { before, after, spared, status } = await (await ask("/edits", { method: "POST", body })).json();
        onSaved({ before, after, seen }, hasTicks);
        takeSheet(status);
        if (spared.length) tell(`The sheet's own trim stays for ${named(spared)}. To replace it, press T and then t.`);
      }
    } catch (error) {
      // It has a banner of its own, as the next save that succeeds clears the other.
      $("unsaved").append(element("div", "", ...prose(`Not saved for ${named(names)}: ${error.message}`)));
      $("unsaved").hidden = false;
    }
    saving.done += 1;
    showSaving();
    $("undo").disabled = !saving.undoable.length;
    drawList();
    drawDecisions();
  });
}

const named = (names) => (names.length > 1 ? `${names[0]} and ${counted(names.length - 1, "other")}` : names[0]);

// With ticks, a key may reach other episodes than the one in view, so the page says which it has reached.
function remember(change, hasTicks) {
  if (JSON.stringify(change.before) === JSON.stringify(change.after)) return;
  saving.undoable.push(change);
  if (hasTicks) tell(`Saved ${changeInWords(change.before, change.after)}.`);
}

function changeInWords(before, after) {
  const changesOf = (name) => Object.entries(after[name]).filter(([heading, text]) => text !== before[name][heading]);
  const names = Object.keys(after).filter((name) => changesOf(name).length);
  if (!names.length) return "a change that was already undone";
  const inWords = ([heading, text]) => {
    if (heading === "subtasks") return "a change of the subtasks";
    return text ? `${heading}: ${text}` : `the removal of ${heading}`;
  };
  return `${changesOf(names[0]).map(inWords).join(", ")} for ${named(names)}`;
}

const tellUndone = ({ before: undone, after: restored }) => tell(`Undid ${changeInWords(restored, undone)}.`);

// The server refuses it if the cells have since been changed outside the page.
function undo() {
  save(() => {
    const { before = {}, after, seen } = saving.undoable.pop() ?? {};
    return { cells: before, expected: after, seen };
  }, tellUndone);
}

const setCells = (cells) => save({ cells: forTargets(cells) });
const trimTo = (rows) => save({ ranges: { [page.current.episode_id]: rows } });

function decide(cells) {
  setCells(cells);
  if (page.selected.size) select(page.episodes, false);
  else move(1, false);
}

function setLabel(value) {
  const name = $("label-name").value.trim().replace(/^label\./, "").replace(/\s+/g, "_");
  // A `yes` would turn a column of numbers into text, and make a column of `x` ambiguous.
  const column = Object.values(page.sheet.cells).map((cells) => cells[`label.${name}`] ?? "");
  let marks = {};
  if (column.some((cell) => /^[-\d.]/.test(cell))) marks = { yes: "1", no: "0" };
  if (column.some((cell) => /^x$/i.test(cell))) marks = { yes: "x" };
  if (name) setCells({ [`label.${name}`]: marks[value] ?? value });
  else $("label-name").focus();
}

// The rows of this release that the sheet's range will keep. `last_row: drop` takes some off its end.
function keptRows(episode = page.current, detail = player.detail) {
  const { frames, source_rows: rows, dropped_last: [framesAhead, ahead] } = detail;
  const [from, to] = [parseInt(cellsOf(episode).keep_from), parseInt(cellsOf(episode).keep_to) - framesAhead];
  if (!rows) return [0, frames - 1];
  const first = clamp(rows.filter((row) => row < from).length, 0, frames - 1);
  const stride = frames > 1 ? (rows.at(-1) - rows[0]) / (frames - 1) : 1;
  const last = to > rows.at(-1) ? frames - 1 + Math.round((to - rows.at(-1)) / stride) : rows.findLastIndex((row) => row <= to);
  return [first, Number.isNaN(to) ? frames - 1 : clamp(last - ahead, first, frames - 1)];
}

function trimHere(end) {
  const { detail } = player;
  if (!detail) return;
  pause();
  const [episode, row] = [page.current, player.row];
  save(() => {
    const [first, last] = keptRows(episode, detail);
    const rows = end ? [first <= row ? null : 0, row] : [row, last >= row ? null : detail.frames - 1];
    return { ranges: { [episode.episode_id]: rows } };
  });
}

function drawRange([first, last]) {
  $("detail").style.setProperty("--from", first / player.detail.frames);
  $("detail").style.setProperty("--to", (last + 1) / player.detail.frames);
  drawPauses([first, last]);
}

function drawDecisions() {
  if (!page.current) return;
  const [cells, several] = [cellsOf(page.current), page.selected.size > 0];
  $("decide").hidden = !targets().length;
  $("decide").classList.toggle("ticked", several);
  $("target").textContent = several ? counted(page.selected.size, "ticked episode") : "This episode";
  $("shown-only").hidden = !several;
  for (const word of ["keep", "drop"]) $(word).ariaPressed = !several && decisionOf(page.current) === word;
  $("untrim").disabled = !targets().some(isTrimmed);
  $("suggest").disabled = !several && !player.detail?.suggested;
  $("split").value = several ? "" : (cells.set_split ?? "");
  const isWaiting = page.pending.has(page.current.key) && !page.sheet.problem;
  $("said").replaceChildren(
    ...Object.entries(cells).map(([heading, text]) => {
      const remove = Object.assign(element("button", "", "×"), { title: `Remove ${heading}` });
      const cleared = heading === "decision" ? { decision: "", drop_reason: "" } : { [heading]: "" };
      remove.addEventListener("click", () => save({ cells: { [page.current.episode_id]: cleared } }));
      const said = heading === "subtasks" ? counted(page.sheet.subtasks[page.current.key]?.length ?? 0, "subtask") : `${heading}: ${text}`;
      return element("span", "tag note", said, remove);
    }),
    element("span", "quiet", isWaiting ? "Saved, and waiting for the next build." : ""),
  );
  if (!player.detail || player.isDragging) return;
  drawRange(keptRows());
  drawSubtasks();
}

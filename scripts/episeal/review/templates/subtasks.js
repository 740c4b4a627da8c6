// Subtasks are [source frame, sentence]. Those of the sheet replace those of the source.
const marking = { at: null, offered: [], ofSources: new Map() };
const MOST_SENTENCES = 6;

const subtasksOf = (episode, detail) => page.sheet.subtasks[episode.key] ?? detail.source_subtasks;

// A subtask whose frame is cut starts at the next row, unless a later one does too. The sheet keeps those that do not show.
function spansOf(subtasks, detail) {
  const firstRow = (frame) => detail.source_rows?.findIndex((source) => source >= frame) ?? frame;
  const starts = subtasks.map(([frame, text]) => ({ frame, text, first: firstRow(frame) })).filter(({ first }) => first >= 0);
  const spans = starts.map((span, place) => ({ ...span, last: (starts[place + 1]?.first ?? detail.frames) - 1 }));
  return spans.filter(({ first, last }) => first <= last);
}

const shownSpans = () => (player.detail ? spansOf(subtasksOf(page.current, player.detail), player.detail) : []);
const spanAt = (row) => shownSpans().findLast((span) => span.first <= row);

function drawSubtasks(spans = shownSpans()) {
  const { detail } = player;
  if (!detail) return;
  const isOfSource = !page.sheet.subtasks[page.current.key];
  const bars = spans.map((span) => {
    const remove = Object.assign(element("button", "", "×"), { title: "Delete this subtask", tabIndex: -1 });
    const grip = Object.assign(element("span", "grip"), { title: "Drag to move its start" });
    const bar = placed(element("div", "subtask", grip, element("span", "sentence", span.text), remove), span.first, span.last, detail);
    bar.title = `${span.text}\nFrom source frame ${span.frame}${isOfSource ? ", as the source says" : ""}. Double-click to reword it.`;
    bar.classList.toggle("of-source", isOfSource);
    bar.dataset.first = span.first;
    remove.addEventListener("click", (event) => event.detail < 2 && deleteSubtask(span));
    return bar;
  });
  $("subtasks").replaceChildren(...(bars.length ? bars : [element("span", "quiet", "Press m to mark a subtask at the cursor")]));
  drawSubtaskAt(player.shown);
}

function drawSubtaskAt(row) {
  const bars = [...$("subtasks").querySelectorAll(".subtask")];
  const active = row === null ? undefined : bars.findLast((bar) => bar.dataset.first <= row);
  for (const bar of bars) bar.classList.toggle("active", bar === active);
  $("caption").textContent = active?.querySelector(".sentence").textContent ?? "";
}

// `change` gets the sentences by frame, as they are once the earlier saves are done.
function changeSubtasks(change, { episode = page.current, detail = player.detail } = {}) {
  if (!detail.source_rows) return tell("This release does not name its source frames. Run a build, and then mark.");
  save(() => {
    const texts = new Map(subtasksOf(episode, detail));
    change(texts);
    if (!texts.size && !page.sheet.subtasks[episode.key]) tell("The source's only subtask cannot be deleted here, as a blank cell keeps it.");
    const lines = [...texts].sort(([one], [other]) => one - other).map(([frame, text]) => `${frame}: ${text}`);
    return {
      cells: { [episode.episode_id]: { subtasks: lines.join("\n") } },
      seen: { [episode.episode_id]: episode.fingerprint },
      expected: { [episode.episode_id]: { subtasks: cellsOf(episode).subtasks ?? "" } },
    };
  });
}

function deleteSubtask(span = spanAt(player.shown ?? -1)) {
  if (!span) return;
  tell(`Deleted the subtask “${span.text}” of ${page.current.name}. Press u to undo.`);
  changeSubtasks((texts) => texts.delete(span.frame));
}

// A mark stays between its neighbours. Those that it passes have no row, and go, since they would cut it short.
function dragSubtask(down) {
  const { detail } = player;
  const [frames, subtasks] = [detail.source_rows, subtasksOf(page.current, detail)];
  const spans = shownSpans();
  const place = spans.findIndex((span) => span.first === Number(down.target.parentElement.dataset.first));
  const span = spans[place];
  const least = frames.findIndex((frame) => frame > (place ? frames[spans[place - 1].first] : -1));
  const moved = (all, frame) => [...all.filter(([other]) => other < Math.min(frame, span.frame) || other > Math.max(frame, span.frame)), [frame, span.text]];
  let row = span.first;
  return {
    move(wanted) {
      row = clamp(wanted, least, span.last);
      drawSubtasks(spansOf(moved(subtasks, frames[row]).sort(([one], [other]) => one - other), detail));
      return row;
    },
    finish() {
      if (row === span.first) return drawSubtasks();
      changeSubtasks((texts) => {
        const kept = moved([...texts], frames[row]);
        texts.clear();
        for (const [frame, text] of kept) texts.set(frame, text);
      });
    },
  };
}

// With `subtasks_as_tasks`, a marked episode no longer has its task, and only its record tells.
function hasThisTask(episode, subtasks) {
  const hasLostTask = subtasks.some(([, text]) => episode?.tasks.split(TASK_SEPARATOR).includes(text));
  return episode?.tasks === page.current.tasks || (hasLostTask && episode.record === page.current.record);
}

// The sentences so far. First come those that have followed `previous` in this task, or have come first if there is none.
function sentencesAfter(previous) {
  const counts = new Map();
  const episodes = new Map(page.episodes.map((episode) => [episode.key, episode]));
  for (const [key, subtasks] of new Map([...marking.ofSources, ...Object.entries(page.sheet.subtasks)])) {
    const isModel = key !== page.current.key && hasThisTask(episodes.get(key), subtasks);
    subtasks.forEach(([, text], place) => {
      const count = counts.get(text) ?? { text, follows: 0, uses: 0 };
      count.follows += isModel && subtasks[place - 1]?.[1] === previous;
      count.uses += 1;
      counts.set(text, count);
    });
  }
  return [...counts.values()].sort((one, other) => other.follows - one.follows || other.uses - one.uses);
}

// The field takes the keys at once, even if the episode is still loading. Otherwise its letters would act as keys.
async function askForSubtask(row) {
  if (!isPlayable(page.current)) return;
  marking.at = null;
  marking.offered = [];
  $("marking").hidden = false;
  edit($("sentence"), "");
  if (!player.detail) await player.loaded;
  if (!player.detail || $("marking").hidden) return;
  const wasPlaying = isPlaying();
  pause();
  row ??= player.row;
  goTo(row);
  const frame = player.detail.source_rows?.[row];
  const own = shownSpans().find((span) => span.first <= row && player.detail.source_rows?.[span.first] === frame);
  const sentences = sentencesAfter(spanAt((own?.first ?? row) - 1)?.text);
  marking.at = { episode: page.current, detail: player.detail, frame: own?.frame ?? frame, own, sentences, wasPlaying };
  $("marking").style.setProperty("--mark", row / player.detail.frames);
  if ($("sentence").value) return offerSentences($("sentence").value);
  edit($("sentence"), own?.text ?? (sentences[0]?.follows ? sentences[0].text : ""));
  offerSentences("");
}

function offerSentences(typed) {
  const words = typed.toLowerCase().split(/\s+/);
  const texts = marking.at.sentences.map(({ text }) => text);
  marking.offered = texts.filter((text) => words.every((word) => text.toLowerCase().includes(word))).slice(0, MOST_SENTENCES);
  drawSentences();
}

function drawSentences() {
  $("sentences").replaceChildren(...marking.offered.map((text) => element("li", text === $("sentence").value ? "active" : "", text)));
}

// The rest of an earlier sentence appears selected, so that typing on replaces it and Backspace removes it.
function completeSentence(event) {
  if (!marking.at) return;
  const field = $("sentence");
  const typed = field.value;
  const isAppended = event.inputType === "insertText" && field.selectionStart === typed.length;
  const whole = marking.at.sentences.find(({ text }) => text.startsWith(typed))?.text;
  if (isAppended && whole) {
    field.value = whole;
    field.setSelectionRange(typed.length, whole.length);
  }
  offerSentences(typed);
}

function chooseSentence(event) {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by || !marking.offered.length || event.isComposing) return;
  event.preventDefault();
  const place = marking.offered.indexOf($("sentence").value);
  edit($("sentence"), marking.offered.at(place < 0 ? Math.min(by, 0) : (place + by) % marking.offered.length));
  drawSentences();
}

// The mark goes to the episode and frame at which the field was opened, even if a new release has come since.
function markSubtask(typed) {
  const { at } = marking;
  const text = typed.trim();
  $("sentence").blur();
  if (!at) return tell("The episode had not loaded yet, so no subtask was marked.");
  if (text && text !== at.own?.text) changeSubtasks((texts) => texts.set(at.frame, text), at);
  if (at.wasPlaying) play();
}

// Leaving the window also blurs the field, and must not end the marking.
function closeMarking() {
  $("marking").hidden = document.activeElement !== $("sentence");
}

// The places are where a gripper opens or closes, and where a subtask starts.
function nextPlace(by) {
  if (!player.detail) return;
  pause();
  const rows = [...player.detail.gripper_moves.map(([row]) => row), ...shownSpans().map((span) => span.first)];
  const ahead = rows.filter((row) => by * (row - player.row) > 0).sort((one, other) => by * (one - other));
  if (ahead.length) goTo(ahead[0]);
}

function drawGripperMoves(detail) {
  const buttons = detail.gripper_moves.map(([row, isRising, channel]) => {
    const button = Object.assign(element("button", "", isRising ? "▲" : "▼"), { tabIndex: -1 });
    button.title = `${channel} ${isRising ? "rises" : "falls"} at frame ${row}. Click to mark a subtask here.`;
    button.style.left = `${(100 * (row + 0.5)) / detail.frames}%`;
    button.addEventListener("click", () => askForSubtask(row));
    return button;
  });
  $("gripper").replaceChildren(...buttons);
}

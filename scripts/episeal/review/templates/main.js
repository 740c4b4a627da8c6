// The keys and buttons, and the watch on the release and the sheet.
const POLL_MS = 2000;

function move(by, wraps = true) {
  const next = page.listed[page.listed.indexOf(page.current) + by];
  if (next || (wraps && !page.listed.includes(page.current))) show(next ?? page.listed[0]);
}

function edit(field, text) {
  if (text !== undefined) field.value = text;
  field.focus();
  field.select();
}

function changeSpeed(by) {
  $("speed").selectedIndex = clamp($("speed").selectedIndex + by, 0, $("speed").length - 1);
}

const COMMANDS = {
  play: togglePlay,
  back: () => step(-1),
  forward: () => step(1),
  "trim-in": () => trimHere(0),
  "trim-out": () => trimHere(1),
  mark: () => askForSubtask(),
  keep,
  drop: dropByButton,
  suggest: () => save({ ranges: forTargets(null) }),
  untrim: () => setCells({ keep_from: "", keep_to: "" }),
  "label-yes": () => setLabel("yes"),
  "label-no": () => setLabel("no"),
  undo,
  "show-keys": () => $("keys").showModal(),
  "close-keys": () => $("keys").close(),
};

const KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  j: () => move(1),
  k: () => move(-1),
  " ": togglePlay,
  ArrowLeft: (event) => step(event.shiftKey ? -10 : -1),
  ArrowRight: (event) => step(event.shiftKey ? 10 : 1),
  Home: () => step(-Infinity),
  End: () => step(Infinity),
  "[": () => changeSpeed(-1),
  "]": () => changeSpeed(1),
  w: nextWarning,
  g: () => nextPlace(1),
  G: () => nextPlace(-1),
  m: COMMANDS.mark,
  Delete: () => deleteSubtask(),
  Backspace: () => deleteSubtask(),
  y: COMMANDS.keep,
  d: askForReason,
  t: COMMANDS.suggest,
  T: COMMANDS.untrim,
  i: COMMANDS["trim-in"],
  o: COMMANDS["trim-out"],
  r: askForTask,
  l: () => edit($("label-name")),
  1: COMMANDS["label-yes"],
  0: COMMANDS["label-no"],
  c: () => setCells({ decision: "", drop_reason: "" }),
  u: undo,
  x: () => select([page.current], !page.selected.has(page.current)),
  a: () => select(page.listed, !page.selected.size),
  Escape: () => select(page.listed, false),
  "/": () => edit($("search")),
  "?": COMMANDS["show-keys"],
};

const ON_ENTER = {
  reason: drop,
  sentence: (field) => markSubtask(field.value),
  "new-task": reword,
  "label-name": () => edit($("label-value")),
  "label-value": (field) => setLabel(field.value),
};

const takesText = (target) => target.matches("input:not([type=checkbox])");

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("keys").open || !page.listing) return;
  if (takesText(target) || (target.matches("select") && key !== " ")) {
    if (key === "Escape" && ["reason", "new-task"].includes(target.id)) target.value = "";
    const { isStale } = typing;
    if (key === "Enter") typing.awaitsReason = false;
    if (key === "Enter" || key === "Escape") target.blur();
    if (key === "Enter" && !isStale) ON_ENTER[target.id]?.(target);
  } else if (Object.hasOwn(KEYS, key) && (page.current || "/? ".includes(key))) {
    event.preventDefault();
    // A held key may step and scroll, but must not decide on episodes that nobody saw.
    if (!event.repeat || key.startsWith("Arrow") || "jk".includes(key)) KEYS[key](event);
  }
});
// The space bar plays, whatever has the focus. Enter presses a button.
document.addEventListener("keyup", (event) => event.key === " " && !takesText(event.target) && event.preventDefault());

for (const [id, command] of Object.entries(COMMANDS)) {
  $(id).addEventListener("click", (event) => {
    if (event.detail) $(id).blur();
    // The second click of a double click would decide on the next episode.
    if (event.detail < 2 || !["keep", "drop"].includes(id)) command();
  });
}
// A menu that is chosen by its letters keeps the keys. Otherwise the rest of the word would decide on episodes.
for (const menu of document.querySelectorAll("select")) {
  let isTyped = false;
  menu.addEventListener("keydown", () => (isTyped = true));
  menu.addEventListener("pointerdown", () => (isTyped = false));
  menu.addEventListener("change", () => isTyped || menu.blur());
}
for (const field of [$("reason"), $("new-task")]) field.addEventListener("blur", () => leaveField(field));
$("reason").addEventListener("blur", saveAwaitedReason);
$("sentence").addEventListener("input", completeSentence);
$("sentence").addEventListener("keydown", chooseSentence);
$("sentence").addEventListener("blur", closeMarking);
$("sentences").addEventListener("mousedown", (event) => {
  event.preventDefault();
  if (event.target.matches("li")) markSubtask(event.target.textContent);
});
$("subtask-lane").addEventListener("dblclick", (event) => {
  const span = player.detail && !event.target.matches("button") && spanAt(rowAt($("subtask-lane"), event));
  if (span) askForSubtask(span.first);
});
$("drop").addEventListener("mousedown", (event) => event.preventDefault()); // the reason keeps the keys
$("filters").addEventListener("input", ({ target }) => {
  if (target === $("select-all")) return select(page.listed, target.checked);
  filterList();
  show(page.listed[0]);
});
$("rows").addEventListener("click", (event) => {
  const place = Number(event.target.closest(".row")?.dataset.place);
  const episode = page.listed[place];
  if (event.shiftKey && episode) {
    const ends = [Math.max(page.listed.indexOf(page.current), 0), place].sort((a, b) => a - b);
    select(page.listed.slice(ends[0], ends[1] + 1), true);
  } else if (event.target.matches("input") || event.ctrlKey || event.metaKey) {
    select([episode], !page.selected.has(episode));
  } else if (episode) {
    show(episode);
  }
});
$("split").addEventListener("change", () => setCells({ set_split: $("split").value }));
$("list").addEventListener("scroll", drawList);
$("detail").addEventListener("pointerdown", drag);
$("unsaved").addEventListener("click", () => ($("unsaved").replaceChildren(), ($("unsaved").hidden = true)));
$("problem").addEventListener("click", () => showProblem(null));
addEventListener("beforeunload", (event) => saving.done < saving.count && event.preventDefault());
addEventListener("pagehide", rememberPlace);
addEventListener("resize", () => page.listing && (drawList(), drawPlots()));

async function loadRelease(sheetText) {
  rememberPlace();
  const selected = new Set([...page.selected].map(identityOf));
  const isReload = !page.listing;
  takeListing(await (await ask("/episodes")).json());
  takeSheet(JSON.parse(sheetText));
  player.detail = null;
  player.cameras = page.listing.views.map((view, number) => new Camera(view, number));
  $("cameras").replaceChildren(...player.cameras.map((camera) => camera.figure));
  offerFeatures();
  const { name, row, scroll } = recallPlace();
  filterList();
  $("list").scrollTop = scroll ?? 0;
  // After a build, the same name may be another episode.
  select(page.listed.filter((episode) => selected.has(identityOf(episode))), true);
  const same = page.episodes.find((episode) => episode.name === name);
  show(same ?? page.listed[0], same && isReload ? row : 0);
}

// Follows a new build, and edits that someone else makes to the sheet.
async function watch(known) {
  try {
    const saves = saving.count;
    await saving.queue;
    const text = await (await ask("/status")).text();
    if (JSON.parse(text).release !== page.listing?.release) {
      await loadRelease(text);
    } else if (text !== known && saves === saving.count) {
      takeSheet(JSON.parse(text));
      drawList();
      drawDecisions();
    }
    known = text;
  } catch (error) {
    showProblem(error.message);
    known = null;
  }
  setTimeout(watch, POLL_MS, known);
}

watch(null);

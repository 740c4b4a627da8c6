// The reason and the new task. What is typed there belongs to the episodes that were the targets at the time.
const typing = { awaitsReason: false, isStale: false };
const TASK_SEPARATOR = " | ";
const taskOf = (episode) => cellsOf(episode).new_task ?? episode.tasks;
const tasksOfTargets = () => new Set(targets().flatMap((episode) => cellsOf(episode).new_task ?? episode.tasks.split(TASK_SEPARATOR)));

// If a build changes the episode under a field, the field keeps the keys, and what is still typed there is void.
function forgetTyped() {
  typing.isStale = [$("reason"), $("new-task")].includes(document.activeElement);
  $("reason").value = $("new-task").value = "";
  typing.awaitsReason = false;
}

function leaveField(field) {
  if (typing.isStale) {
    field.value = "";
    showProblem("A new build changed the episode while you typed, so nothing was saved. Look at it again.");
  }
  typing.isStale = false;
}

function takeText(field) {
  const text = field.value.trim();
  field.value = "";
  return text;
}

function typedReason() {
  const reason = takeText($("reason"));
  return reason ? { drop_reason: reason } : {};
}

// Blank or unchanged text rewords nothing. One text for several tasks merges them, so that is asked first.
function typedTask() {
  const text = takeText($("new-task"));
  const isSheetCurrent = saving.done === saving.count; // an undo that is under way may change the task
  if (!text || (isSheetCurrent && targets().every((episode) => taskOf(episode) === text))) return {};
  const tasks = [...tasksOfTargets()];
  const question = `This replaces ${tasks.length} different tasks with one:\n\n${tasks.slice(0, 10).join("\n")}`;
  return tasks.length < 2 || confirm(question) ? { new_task: text } : {};
}

function askForTask() {
  const tasks = [...tasksOfTargets()];
  edit($("new-task"), tasks.length === 1 ? tasks[0] : "");
}

function reword() {
  const cells = typedTask();
  if (cells.new_task) setCells(cells);
}

const askForReason = () => edit($("reason"), $("reason").value || (page.selected.size ? "" : cellsOf(page.current).drop_reason));
const keep = () => decide({ decision: "keep", drop_reason: "", ...typedTask() });

function drop() {
  decide({ decision: "drop", ...typedReason(), ...typedTask() });
}

// The button stays on the episode until Enter, so that whatever is typed next is its reason.
function dropByButton() {
  if (typing.isStale) return $("reason").blur();
  const reason = $("reason").value.trim();
  setCells({ decision: "drop", ...(reason && { drop_reason: reason }), ...typedTask() });
  $("reason").focus();
  typing.awaitsReason = true;
}

function saveAwaitedReason() {
  const text = $("reason").value.trim();
  if (typing.awaitsReason && text) setCells({ drop_reason: text });
  typing.awaitsReason = false;
}

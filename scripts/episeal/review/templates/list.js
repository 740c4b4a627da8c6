// The list of episodes. Only the rows in view exist as elements.
const ROW_HEIGHT = 64;
const MOST_OPTIONS = 1000;
const isTrimmed = (episode) => "keep_from" in cellsOf(episode) || "keep_to" in cellsOf(episode);
const DECISION_FILTERS = {
  "": () => true,
  none: (episode) => isPlayable(episode) && !decisionOf(episode),
  keep: (episode) => decisionOf(episode) === "keep",
  drop: (episode) => decisionOf(episode) === "drop",
  trim: isTrimmed,
  marked: (episode) => episode.key in page.sheet.subtasks,
  unmarked: (episode) => isPlayable(episode) && !(episode.key in page.sheet.subtasks),
  pending: (episode) => page.pending.has(episode.key),
  absent: (episode) => !isPlayable(episode),
};

// The source's labels, with the sheet's cells on top. A label that the release took from the sheet goes with its cell.
function labelledCells(episode) {
  const fromSheet = page.sheet.of_sheet[episode.key] ?? [];
  const own = Object.entries(episode).filter(([name, text]) => name.startsWith("label.") && text && !fromSheet.includes(name));
  return { ...Object.fromEntries(own), ...cellsOf(episode) };
}

function takeListing(listing) {
  const names = Object.keys(listing.columns);
  page.listing = listing;
  page.episodes = listing.columns.episode_id.map((id, position) => {
    const episode = { position, name: id || listing.columns.record[position], key: id.normalize() };
    for (const name of names) episode[name] = listing.columns[name][position];
    episode.flags = [...episode.warnings, ...episode.remarks, ...(episode.near_duplicate_of ? ["near-duplicate"] : [])];
    return episode;
  });
  page.fingerprints = new Map(page.episodes.map((episode) => [episode.episode_id, episode.fingerprint]));
  const distinct = (of) => [...new Set(page.episodes.flatMap(of))].filter(Boolean).slice(0, MOST_OPTIONS);
  const tasks = distinct((episode) => episode.tasks);
  fillOptions($("by-task"), "Any task", tasks, (task) => task.slice(0, 80));
  fillOptions($("by-record"), "Any record", distinct((episode) => episode.record));
  fillOptions($("by-warning"), "Any or no warning", distinct((episode) => episode.flags).sort(), shortCode);
  $("tasks").replaceChildren(...tasks.map((task) => new Option(task)));
  $("release").textContent = listing.release;
}

// A decision does not filter the list again, so an episode stays in place until the filters change.
function filterList() {
  const [task, record, flag] = ["by-task", "by-record", "by-warning"].map((id) => $(id).value);
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const hasDecision = DECISION_FILTERS[$("by-decision").value];
  const hasWords = (episode) => {
    const text = [episode.name, episode.tasks, episode.reason, episode.split, ...Object.entries(labelledCells(episode)).flat()];
    return words.every((word) => text.join(" ").toLowerCase().includes(word));
  };
  const [sign, key] = [$("order").value.startsWith("-") ? -1 : 1, $("order").value.replace("-", "")];
  const rank = (episode) => (episode[key] === null ? Number.MAX_VALUE : sign * episode[key]);
  page.listed = page.episodes
    .filter((one) => (!task || one.tasks === task) && (!record || one.record === record))
    .filter((one) => (!flag || one.flags.includes(flag)) && hasDecision(one) && (!words.length || hasWords(one)))
    .sort((one, other) => rank(one) - rank(other));
  // A decision must never reach an episode that is selected and hidden.
  const before = page.selected.size;
  page.selected = new Set(page.listed.filter((episode) => page.selected.has(episode)));
  if (page.selected.size !== before) forgetTyped();
  $("rows").style.height = `${page.listed.length * ROW_HEIGHT}px`;
}

// Only the undoing of what left an episode out restores it. Any other change of its row does not.
function isRestored(episode) {
  if (/^the review sheet drops it/.test(episode.reason)) return decisionOf(episode) !== "drop";
  return /which is dropped$/.test(episode.reason) && decisionOf(episode) === "keep";
}

function tagsOf(episode) {
  const cells = labelledCells(episode);
  const decision = decisionOf(episode);
  const tags = decision ? [[decision, decision === "keep" ? "good" : "bad"]] : [];
  if (!isPlayable(episode) && decision !== "drop") tags.push([isRestored(episode) ? "restored" : "left out", ""]);
  if (page.sheet.refused.includes(episode.key)) tags.push(["stops the build", "bad"]);
  if (isTrimmed(episode)) tags.push(["trim", "note"]);
  if (page.sheet.subtasks[episode.key]) tags.push([counted(page.sheet.subtasks[episode.key].length, "subtask"), "note"]);
  for (const [heading, text] of Object.entries(cells)) {
    if (heading.startsWith("label.")) tags.push([`${heading.slice(6)}: ${text}`, "note"]);
  }
  tags.push(...episode.flags.map((flag) => [shortCode(flag), episode.warnings.includes(flag) ? "warn" : ""]));
  return tags.map(([text, tone]) => element("span", `tag ${tone}`, text));
}

function rowOf(episode, place) {
  const box = Object.assign(element("input"), { type: "checkbox", checked: page.selected.has(episode) });
  box.disabled = !episode.episode_id;
  box.ariaLabel = `Tick ${episode.name}`;
  const length = isPlayable(episode) ? `${(episode.frames / page.listing.fps).toFixed(1)} s` : "";
  const row = element(
    "div",
    isPlayable(episode) && decisionOf(episode) !== "drop" ? "row" : "row gone",
    box,
    element("b", "", episode.name),
    element("span", "quiet", length),
    element("span", "wide quiet", ...(isPlayable(episode) ? [cellsOf(episode).new_task ?? episode.tasks] : prose(episode.reason))),
    element("span", "wide", ...tagsOf(episode)),
  );
  Object.assign(row, { role: "option", ariaSelected: episode === page.current });
  row.dataset.place = place;
  row.style.top = `${place * ROW_HEIGHT}px`;
  return row;
}

function drawList() {
  const first = Math.max(Math.floor($("list").scrollTop / ROW_HEIGHT) - 3, 0);
  const inView = page.listed.slice(first, first + Math.ceil($("list").clientHeight / ROW_HEIGHT) + 7);
  $("rows").replaceChildren(...inView.map((episode, offset) => rowOf(episode, first + offset)));
  const [selected, listed] = [page.selected.size, page.listed.length];
  $("count").textContent = selected ? `${selected.toLocaleString("en")} ticked` : counted(listed, "episode");
  $("select-all").checked = selected > 0;
  $("select-all").indeterminate = selected > 0 && selected < listed;
}

function scrollToCurrent() {
  const [list, top] = [$("list"), page.listed.indexOf(page.current) * ROW_HEIGHT];
  list.scrollTop = clamp(list.scrollTop, top + ROW_HEIGHT - list.clientHeight, top);
}

function select(episodes, isSelected) {
  const before = page.selected.size;
  for (const episode of episodes) if (episode?.episode_id) page.selected[isSelected ? "add" : "delete"](episode);
  if (page.selected.size !== before) forgetTyped();
  drawList();
  drawDecisions();
}

// What the parts of the page share. Users' text only ever goes into text nodes.
const $ = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");

// `listing` is the release's, and `sheet` the review sheet's. `current` is a row of `episodes`.
const page = { listing: null, sheet: null, episodes: [], fingerprints: new Map(), listed: [], current: null, selected: new Set(), pending: new Set() };

function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const address = (path) => `${path}?token=${encodeURIComponent(token)}`;
const inRelease = (path) => `/releases/${page.listing.release}/${path}`;

async function ask(path, options) {
  let response;
  try {
    response = await fetch(address(path), options);
  } catch (error) {
    throw new Error("The server does not answer, so nothing is saved. Is `episeal review` still running?");
  }
  if (response.status === 403) throw new Error("The server was started again. Open the address that it printed.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Our sentences mark names with backticks. `prose` is for elements, and `plain` for tooltips.
const prose = (text) => text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? element("code", "", part) : part));
const plain = (text) => text.replaceAll("`", "");

function showProblem(message) {
  $("problem").replaceChildren(...prose(message ?? ""));
  $("problem").hidden = !message;
}

// It floats over the page, so that nothing moves under the pointer.
const TOLD_MS = 8000;
let toldTimer;

function tell(message) {
  $("told").textContent = message;
  $("told").hidden = false;
  clearTimeout(toldTimer);
  toldTimer = setTimeout(() => ($("told").hidden = true), TOLD_MS);
}

// Puts an element over some rows of a track.
function placed(bar, first, last, detail) {
  bar.style.left = `${(100 * first) / detail.frames}%`;
  bar.style.width = `${(100 * (last - first + 1)) / detail.frames}%`;
  return bar;
}

function fillOptions(select, first, values, describe = (value) => value) {
  const chosen = select.value;
  select.replaceChildren(new Option(first, ""), ...values.map((value) => new Option(describe(value), value)));
  select.value = values.includes(chosen) ? chosen : "";
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const brief = (value) => (Number.isInteger(value) && Math.abs(value) < 1e7 ? `${value}` : `${+value.toPrecision(4)}`);
const shortCode = (code) => code.replace(/^quality\./, "").replace(/[._]/g, " ");
const isPlayable = (episode) => episode.status === "included";
const identityOf = (episode) => episode && `${episode.name} ${episode.fingerprint}`;
const cellsOf = (episode) => page.sheet.cells[episode.key] ?? {};

function decisionOf(episode) {
  const word = cellsOf(episode).decision?.toLowerCase();
  return word ? (["keep", "yes", "true"].includes(word) ? "keep" : "drop") : null;
}

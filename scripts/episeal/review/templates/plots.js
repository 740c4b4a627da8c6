// One strip for each channel. Two features share a strip where their channels belong together.
const plotted = { choices: [], strips: [] };

function offerFeatures() {
  const { features, state, action } = page.listing;
  const names = features.map((feature) => feature.name);
  plotted.choices = [state ?? names[0], action].map((name, side) => {
    const choice = element("select", side ? "second" : "first");
    fillOptions(choice, "nothing", names);
    Object.assign(choice, { value: names.includes(name) ? name : "", ariaLabel: "Feature to plot" });
    choice.addEventListener("change", () => (choice.blur(), show(page.current, player.row)));
    return choice;
  });
  $("legend").replaceChildren(element("span", "quiet", "Plot"), ...plotted.choices);
}

function loadLines(index, frames) {
  return Promise.all(
    plotted.choices.map(async (choice, side) => {
      const number = page.listing.features.findIndex((feature) => feature.name === choice.value);
      if (number < 0) return [];
      const values = new Float64Array(await (await ask(inRelease(`episodes/${index}/values/${number}`))).arrayBuffer());
      const { name: feature, channels } = page.listing.features[number];
      return channels.map((channel, place) => ({
        side,
        channel,
        name: /^\d+$/.test(channel) ? `${feature.replace("observation.", "")}[${channel}]` : channel,
        values: values.subarray(place * frames, (place + 1) * frames),
      }));
    }),
  );
}

// Channels pair by name. Without shared names they pair by position only where the actions track the state.
function stripsOf([first, second], isTracking) {
  const byPosition = isTracking && first.length === second.length;
  const partnerOf = (line, place) =>
    second.find((other) => other.name === line.name) ?? (byPosition ? second[place] : undefined);
  const strips = first.map((line, place) => [line, partnerOf(line, place)].filter(Boolean));
  const paired = new Set(strips.flat());
  return [...strips, ...second.filter((line) => !paired.has(line)).map((line) => [line])];
}

function makePlots(lines, episode, detail) {
  const isUsual = plotted.choices[0].value === page.listing.state && plotted.choices[1].value === page.listing.action;
  plotted.strips = stripsOf(lines, isUsual && episode.tracking_error !== null).map((own) => {
    const readouts = own.map((line) => element("span", line.side ? "second" : "first"));
    const name = element("div", "name", element("b", "", own[0].name), element("span", "", ...readouts));
    name.title = own.map((line) => line.name).join(" and ");
    const canvas = element("canvas");
    const overlays = ["cut before", "cut after", "cursor"].map((kind) => element("div", kind));
    const row = element("div", "plot", name, element("div", "track", canvas, ...marksOf(detail), ...overlays));
    return { lines: own, readouts, canvas, row };
  });
  $("plots").replaceChildren(...plotted.strips.map((strip) => strip.row));
  drawPlots();
}

function drawPlots() {
  if (!plotted.strips.length) return;
  const { clientWidth, clientHeight } = plotted.strips[0].canvas;
  const colours = plotted.choices.map((choice) => getComputedStyle(choice).color);
  const extents = plotted.strips.map(({ lines }) => {
    let [low, high] = [Infinity, -Infinity];
    for (const { values } of lines) for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
    return { middle: (low + high) / 2, span: high - low };
  });
  // The noise of a channel that rests must not fill its strip.
  const leastSpan = 0.02 * extents.map(({ span }) => span).sort((a, b) => a - b)[Math.floor(0.75 * (extents.length - 1))];
  for (const [place, { lines, canvas }] of plotted.strips.entries()) {
    [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const { middle, span } = extents[place];
    const height = (value) => clientHeight / 2 + ((clientHeight - 8) * (middle - value)) / (Math.max(span, leastSpan) || 1);
    for (const { values, side } of [...lines].reverse()) {
      Object.assign(pen, { strokeStyle: colours[side], lineWidth: 1.3, lineJoin: "round" });
      pen.beginPath();
      values.forEach((value, row) => pen.lineTo(((row + 0.5) / values.length) * clientWidth, height(value)));
      pen.stroke();
    }
  }
}

function readPlots(row) {
  for (const { lines, readouts } of plotted.strips) {
    lines.forEach((line, place) => (readouts[place].textContent = brief(line.values[row])));
  }
}

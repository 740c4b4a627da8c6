// The reviewer's place outlives a reload of the tab. A selection does not, so that no key decides on forgotten ticks.
const REMEMBERED = ["search", "by-task", "by-record", "by-warning", "by-decision", "order", "speed", "label-name"];
const rememberedFields = () => [...REMEMBERED.map($), ...plotted.choices];

function rememberPlace() {
  if (!page.listing) return;
  const values = rememberedFields().map((field) => field.value);
  const place = { values, name: page.current?.name, row: player.shown ?? 0, scroll: $("list").scrollTop };
  sessionStorage.setItem(document.title, JSON.stringify(place));
}

// Sets the fields, and returns the rest of the place.
function recallPlace() {
  const { values = [], ...place } = JSON.parse(sessionStorage.getItem(document.title)) ?? {};
  rememberedFields().forEach((field, number) => {
    const value = values[number];
    if (field.options ? [...field.options].some((option) => option.value === value) : value) field.value = value;
  });
  return place;
}

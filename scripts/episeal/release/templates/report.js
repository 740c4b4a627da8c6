for (const controls of document.querySelectorAll(".controls")) {
  const size = Number(controls.parentElement.dataset.size);
  const rows = [...controls.parentElement.querySelectorAll("tbody > tr")];
  const [filter, previous, next, position] = controls.children;
  let matching = rows;
  let shown = rows.slice(0, size);
  let page = 0;

  const show = () => {
    for (const row of shown) row.hidden = true;
    shown = matching.slice(page * size, (page + 1) * size);
    for (const row of shown) row.hidden = false;
    const first = shown.length ? page * size + 1 : 0;
    position.textContent = `${first} to ${page * size + shown.length} of ${matching.length}`;
    previous.disabled = page === 0;
    next.disabled = (page + 1) * size >= matching.length;
  };
  filter.addEventListener("input", () => {
    const wanted = filter.value.toLowerCase();
    matching = rows.filter((row) => row.textContent.toLowerCase().includes(wanted));
    page = 0;
    show();
  });
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      page += Number(button.dataset.step);
      show();
    });
  }
  show();
}

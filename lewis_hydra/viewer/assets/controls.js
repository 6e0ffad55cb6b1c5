// Turn each choice and click into a new address. parts.py and charts.py give the components their
// ids. This runs in the browser, since a refresh could overtake a request to the server.

function withParameter(path, search, name, value) {
  const parameters = new URLSearchParams(search);
  parameters.delete("token");
  value ? parameters.set(name, value) : parameters.delete(name);
  return `${path}?${parameters}`;
}

// Return where an event leads, if anywhere. A component also sends one when it is drawn.
function linkOf(id, event, value) {
  if (event === "value" && value !== id.shown) {
    const [path, search] = id.page ? [`/${id.page}`, ""] : [location.pathname, location.search];
    return withParameter(path, search, id.parameter, value?.trim());
  }
  if (event === "clickData") return value?.points[0].customdata;
  if (event === "cellClicked" && value?.rowId.startsWith("/")) return value.rowId;
  if (event === "columnState" && value && id.grid === "runs") {
    const sorted = value.filter((column) => column.sort).sort((a, b) => a.sortIndex - b.sortIndex);
    const order = sorted.map((column) => `${column.colId}:${column.sort}`).join();
    if (order !== (new URLSearchParams(location.search).get("sort") ?? "")) {
      // The grid keeps its order by itself, so Back must not step through earlier ones.
      history.replaceState({}, "", withParameter(location.pathname, location.search, "sort", order));
      return location.href;
    }
  }
}

window.dash_clientside = { ...window.dash_clientside };
window.dash_clientside.viewer = {
  follow() {
    for (const { prop_id, value } of dash_clientside.callback_context.triggered) {
      const [, id, event] = prop_id.match(/^(\{.*\})\.(\w+)$/s) ?? [];
      const link = id && linkOf(JSON.parse(id), event, value);
      if (link) return link;
    }
    return dash_clientside.no_update;
  },
  setTitle() {
    setTimeout(() => (document.title = document.querySelector("h1")?.innerText ?? ""), 300);
  },
  scrollToTop() {
    window.scrollTo(0, 0);
  },
};

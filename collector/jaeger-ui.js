// Jaeger's UI calls this function for its settings as the page loads.
function UIConfig() {
  // A search must name a service, so the menu has one entry for each. The settings cannot be
  // asynchronous, hence the blocking request.
  function services() {
    try {
      const request = new XMLHttpRequest();
      request.open("GET", "api/v3/services", false);
      request.send();
      return JSON.parse(request.responseText).services.sort();
    } catch (error) {
      return [];
    }
  }

  function violationsOf(service) {
    const tags = JSON.stringify({ "whichspan.violation": "true" });
    const query = new URLSearchParams({ service, tags, lookback: "2d", limit: 100 });
    return { label: service, url: "search?" + query, anchorTarget: "_self" };
  }

  return {
    topTagPrefixes: ["whichspan.violation", "whichspan.result", "whichspan.arguments", "whichspan.", "gen_ai."],
    menu: [{ label: "Violations", items: services().map(violationsOf) }],
    dependencies: { menuEnabled: false },
    monitor: { menuEnabled: false },
  };
}

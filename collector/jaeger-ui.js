// Jaeger's UI calls this function for its settings, some versions of it many times a page.
function UIConfig() {
  // A search must name a service, so the menu has one entry for each. The settings cannot be
  // asynchronous, hence the blocking request.
  function fetchServices() {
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

  UIConfig.services ??= fetchServices();
  return {
    topTagPrefixes: [
      "whichspan.violation.message",
      "whichspan.result",
      "whichspan.arguments",
      "whichspan.",
      "gen_ai.",
    ],
    menu: [{ label: "Violations", items: UIConfig.services.map(violationsOf) }],
    dependencies: { menuEnabled: false },
    monitor: { menuEnabled: false },
  };
}

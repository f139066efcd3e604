import { byId } from "./dom.js";

/** Make a tab list work by mouse and by arrow keys. `onSelect` gets the panel that is shown. */
export function connectTabs(list, onSelect) {
  const tabs = [...list.children];
  const panelOf = (tab) => byId(tab.getAttribute("aria-controls"));

  function select(chosen) {
    for (const tab of tabs) {
      Object.assign(tab, { ariaSelected: tab === chosen, tabIndex: tab === chosen ? 0 : -1 });
      panelOf(tab).hidden = tab !== chosen;
    }
    onSelect(panelOf(chosen));
  }

  for (const [index, tab] of tabs.entries()) {
    tab.addEventListener("click", () => select(tab));
    tab.addEventListener("keydown", (event) => {
      const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      select(tabs.at(next));
      tabs.at(next).focus();
    });
  }
}

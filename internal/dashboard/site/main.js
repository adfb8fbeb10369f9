// @ts-check
// Ties the page together: the feed of statuses, the choice of a view, and pause and resume.

import { readAddress } from "./address.js";
import { failureOf, isReadOnly, token } from "./api.js";
import { showCharts } from "./charts.js";
import { byId, enable, onClick, show } from "./dom.js";
import { showFaultCount, showFaults } from "./faults.js";
import { Feed } from "./feed.js";
import { clip, moment } from "./format.js";
import { showGroups } from "./groups.js";
import { keepsLetters, openLetters } from "./letters.js";
import { askForToken } from "./login.js";
import { showPanels } from "./panels.js";
import { showPlan } from "./plan.js";
import { openQueries } from "./queries.js";
import { showDiagnosis, showSummary } from "./summary.js";
import { openTables } from "./tables.js";
import "./theme.js";
/** @import { Sample, Status } from "./status.js" */

/** @type {{status: Status, samples: Sample[], at: number} | undefined} */
let last;
let isLive = false;
let view = "";
/**
 * Whether the topology keeps dead letters. It is asked again after each outage, since another build may have started.
 * @type {boolean | undefined}
 */
let hasLetters;
let asksForLetters = false;
/** Ends the requests of the view that is open. */
let visit = new AbortController();
/** @type {"Pausing…" | "Resuming…" | undefined} */
let changing;
/** Whether a failed pause or resume came in an outage, and so is past once that is. */
let refusedInOutage = false;

const feed = new Feed({
  heard(status, samples) {
    const returns = !isLive;
    [last, isLive] = [{ status, samples, at: Date.now() }, true];
    if (refusedInOutage && !isAmiss(status)) show(byId("control-problem"));
    showFrame();
    showSummary(status);
    showFaultCount(status);
    if (returns) hasLetters = undefined;
    if (returns) route();
    else showView();
    if (hasLetters === undefined && !status.storm) void lookForLetters();
  },
  lost(title, text) {
    isLive = false;
    showFrame();
    showDiagnosis("unknown", title, text);
  },
  signIn() {
    [last, isLive] = [undefined, false];
    visit.abort();
    showFrame();
    showDiagnosis("unknown", "Connecting", "");
    return askForToken();
  },
});

/** @type {(status: Status) => boolean} */
const isAmiss = ({ state, diagnosis }) => state === "recovering" || diagnosis.level === "stuck";

function showFrame() {
  for (const id of ["tabs", "content"]) byId(id).hidden = !last;
  byId("sign-out").hidden = !last || token.get() === null;
  byId("content").classList.toggle("old", !isLive);
  show(byId("old"), last && !isLive && `Not live: what follows is from ${moment(last.at)}. The page keeps trying.`);
  show(byId("pause"), changing ?? (last?.status.state === "paused" ? "Resume" : "Pause"));
  byId("pause").hidden = !last || isReadOnly();
  byId("pause").classList.toggle("primary", isLive && last?.status.state === "paused");
  enable(byId("pause"), isLive && !changing);
}

/** Shows or hides the tab of kept letters. If the topology does not answer, the next status asks again. */
async function lookForLetters() {
  if (asksForLetters) return;
  asksForLetters = true;
  hasLetters = await keepsLetters().catch(() => undefined);
  asksForLetters = false;
  if (hasLetters === undefined) return;
  if (readAddress().view === "letters") route();
  else showTabs();
}

/** @type {() => string[]} */
const views = () =>
  last?.status.storm ? ["overview", "errors"] : ["overview", "errors", "tables", "queries", ...(hasLetters ? ["letters"] : [])];

function showTabs() {
  for (const tab of byId("tabs").querySelectorAll("a")) {
    const name = tab.hash.slice(1);
    tab.hidden = !views().includes(name);
    tab.setAttribute("aria-current", name === view ? "page" : "false");
    byId(`${name}-view`).hidden = name !== view;
  }
}

/** Opens the view that the address names, such as #tables/counts. */
function route() {
  if (!last) return;
  const { view: wanted, name, inputs } = readAddress();
  const mayExist = wanted === "letters" && hasLetters === undefined && !last.status.storm;
  view = views().includes(wanted) || mayExist ? wanted : "overview";
  showTabs();
  visit.abort();
  visit = new AbortController();
  refusedInOutage = false;
  show(byId("control-problem"), wanted !== "" && wanted !== view && `This topology has no view "${clip(wanted, 100)}".`);
  if (view === "tables") void openTables(name, inputs, visit.signal);
  if (view === "letters" && hasLetters) openLetters(visit.signal);
  if (view === "queries") void openQueries(name, inputs, visit.signal);
  showView();
}

function showView() {
  if (last && view === "errors") showFaults(last.status);
  if (last && view === "overview") {
    showPanels(last.status);
    showGroups(last.status);
    showPlan(last.status);
    showCharts(last.status, last.samples);
  }
}

// The button turns into its opposite, which neither a double click nor a key that is held may press.
byId("pause").addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
onClick("pause", async (event) => {
  if (event.detail > 1) return;
  const verb = last?.status.state === "paused" ? "resume" : "pause";
  changing = verb === "pause" ? "Pausing…" : "Resuming…";
  show(byId("control-problem"));
  showFrame();
  await feed.change(verb).catch((error) => {
    const { kind, message } = failureOf(error);
    refusedInOutage = ["unavailable", "unreachable", "deadline"].includes(kind);
    show(byId("control-problem"), `The request to ${verb} has failed: ${message}`);
  });
  changing = undefined;
  showFrame();
});

addEventListener("hashchange", route);
void feed.run();

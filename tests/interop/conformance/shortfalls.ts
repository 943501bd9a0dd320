// Every check that cannot pass, and why. The list is exact: a check that is listed here and passes,
// or falls short in another way, fails the test just as an unlisted one does.
import type { Era } from "../clients/driver.ts";
import type { Check, Revision } from "./suite.ts";

export interface Shortfall {
  revision: Revision;
  /** The forms of the fixture with which this happens. */
  upstreams: Era[];
  scenario: string;
  checks: Record<string, Exclude<Check["status"], "SUCCESS" | "INFO">>;
  reason: string;
}

/** A task scenario with the session-era fixture, where `failing` are the checks that need the extension. */
function withoutTasks(scenario: string, consequence: string, ...failing: string[]): Shortfall {
  return {
    revision: "2026-07-28",
    upstreams: ["session"],
    scenario,
    checks: Object.fromEntries(failing.map((id) => [id, "FAILURE"])),
    reason: `A session-era server has no Tasks extension, and Portico makes no tasks of its own. ${consequence}`,
  };
}

export const shortfalls: Shortfall[] = [
  {
    revision: "2026-07-28",
    upstreams: ["stateless", "session"],
    scenario: "tasks-status-notifications",
    checks: { "tasks-status-notifications": "SKIPPED" },
    reason: "The suite skips this scenario for every server, without sending a request.",
  },
  {
    revision: "2026-07-28",
    upstreams: ["session"],
    scenario: "input-required-result-ignore-extra-params",
    checks: { "sep-2322-ignore-unexpected-params": "WARNING" },
    reason:
      "The suite sends answers on a first call, with no requestState, under a key it knows in advance. " +
      "A session-era server has asked nothing yet and its questions have no keys, so the call starts and asks.",
  },
  withoutTasks(
    "tasks-lifecycle",
    "Calls return their result directly, which leaves no task to poll or cancel.",
    "sep-2663-result-type-task-on-create",
    "sep-2663-tasks-get-status-working",
    "sep-2663-tasks-get-status-completed",
    "sep-2663-tool-error-uses-completed-status",
    "sep-2663-tasks-get-status-failed",
    "sep-2663-cancel-ack-empty-result",
    "tasks-cancel-terminal-idempotent-ack",
  ),
  withoutTasks(
    "tasks-capability-negotiation",
    "The extension is not advertised, its methods are unknown (-32601), and declaring it changes nothing.",
    "tasks-extension-advertised",
    "sep-2663-tasks-methods-non-declaring",
    "tasks-per-request-meta-opt-in",
  ),
  withoutTasks(
    "tasks-wire-fields",
    "There is no task whose fields or lifetime could be inspected.",
    "tasks-wire-field-renames",
    "tasks-no-early-ttl-expiry",
    "tasks-no-related-task-meta-on-inlined-result",
  ),
  withoutTasks(
    "tasks-request-state-removal",
    "The scenario stops when its first call returns no task.",
    "tasks-request-state-removal-setup",
  ),
  withoutTasks(
    "tasks-mrtr-input",
    "Questions come back as input_required on the call itself, not through tasks/get.",
    "sep-2663-tasks-get-status-input-required",
    "tasks-mrtr-tasks-update-resumes",
    "tasks-mrtr-partial-fulfillment",
  ),
  withoutTasks(
    "tasks-request-headers",
    "There is no task id to put in Mcp-Name.",
    "sep-2663-routing-headers-accepted-on-tasks-get",
    "sep-2663-server-rejects-mismatched-mcp-name-on-tasks-get",
  ),
  withoutTasks(
    "tasks-dispatch-and-envelope",
    "No call creates a task, and tasks/get is an unknown method (-32601) whatever the id.",
    "tasks-server-directed-creation-no-hint",
    "sep-2663-durable-create-strong-consistency",
    "sep-2663-tasks-get-invalid-task-id-32602",
  ),
  withoutTasks(
    "tasks-required-task-error",
    "No tool can require the extension, so the call runs instead of failing with -32021.",
    "sep-2663-server-returns-missing-capability-when-required",
  ),
  withoutTasks(
    "tasks-mrtr-composition",
    "The round that carries the answer returns the result instead of a task.",
    "sep-2663-mrtr-synchronous-before-task-creation",
  ),
];

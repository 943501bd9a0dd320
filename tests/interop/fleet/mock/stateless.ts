// A 2026-07-28 server that checks bodies against headers, so that calls to it are streamed.
import { randomUUID } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { RESERVED, VERSIONS, type Json } from "../../support/protocol.ts";
import { TASKS, UPDATED, type Message } from "../messages.ts";
import { httpChannel } from "./channel.ts";
import { note } from "./settings.ts";
import { answerIn, capabilities, changes, LEVELS, lists, question, runTool, uri } from "./tools.ts";

const state = { session: randomUUID(), count: 0 };
const tasks = new Map<unknown, Json>();

function refusal({ method, params }: Message, headers: IncomingHttpHeaders): Message["error"] {
  if (!params?._meta) return { code: -32602, message: "no _meta" };
  const agrees = headers["mcp-method"] === method && (method !== "tools/call" || headers["mcp-name"] === params.name);
  return agrees ? undefined : { code: -32020, message: "header mismatch" };
}

function describeTask(taskId: unknown): Json {
  const now = new Date().toISOString();
  return { taskId, status: "working", createdAt: now, lastUpdatedAt: now, ttlMs: 600_000, pollIntervalMs: 50 };
}

export async function serveStateless(request: IncomingMessage, response: ServerResponse, message: Message) {
  const { id = null, method = "", params = {} } = message;
  const channel = httpChannel(request, response);
  const succeed = (result: Json): void => channel.finish({ id, result: { resultType: "complete", ...result } });
  const fail = (status: number, error: Message["error"]): void => {
    response.statusCode = status;
    channel.finish({ id, error });
  };
  const error = refusal(message, request.headers);
  if (error) return fail(400, error);
  const cancellation = new AbortController();
  response.once("close", () => response.writableEnded || cancellation.abort());

  switch (method) {
    case "server/discover":
      return succeed({ supportedVersions: [VERSIONS.stateless], capabilities: { ...capabilities, ...TASKS } });
    case "subscriptions/listen": {
      const [_meta, notifications] = [{ [`${RESERVED}subscriptionId`]: id }, params.notifications as Json];
      channel.send({ method: "notifications/subscriptions/acknowledged", params: { _meta, notifications } });
      if (!notifications.resourceSubscriptions) return;
      const update = (): void => channel.send({ method: UPDATED, params: { _meta, uri } });
      changes.on("updated", update);
      note("subscribed", state.session);
      return void response.once("close", () => {
        changes.off("updated", update);
        note("unsubscribed", state.session);
      });
    }
    case "tasks/get": {
      const result = tasks.get(params.taskId);
      if (!result) return fail(200, { code: -32602, message: "no such task" });
      return succeed({ ...describeTask(params.taskId), status: "completed", result });
    }
    case "tools/call": {
      const answers = params.inputResponses as Json | undefined;
      if (params.name === "ask" && !answers) {
        return succeed({ resultType: "input_required", inputRequests: { name: question(params) }, requestState: "1" });
      }
      const least = LEVELS.indexOf((params._meta as Json)[`${RESERVED}logLevel`] as string);
      const log = (level: string): void => {
        if (least < 0 || LEVELS.indexOf(level) < least) return;
        channel.send({ method: "notifications/message", params: { level, data: level } });
      };
      const ask = (): Promise<string> => Promise.resolve(answerIn(answers?.name));
      const result = await runTool({ params, channel, state, cancelled: cancellation.signal, log, ask });
      if (params.name !== "task") return succeed(result);
      const taskId = randomUUID();
      tasks.set(taskId, result);
      return succeed({ resultType: "task", ...describeTask(taskId) });
    }
    default:
      if (!lists[method]) return fail(404, { code: -32601, message: "no such method" });
      return succeed({ ...lists[method], ttlMs: 0, cacheScope: "private" });
  }
}

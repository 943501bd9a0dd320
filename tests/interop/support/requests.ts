// Single requests with no SDK, each read to its end.
import { once } from "node:events";
import { request, type IncomingMessage, type RequestOptions } from "node:http";
import { MEDIA_HEADERS, stateless, type Fields, type Json } from "./protocol.ts";

export interface Reply {
  status: number;
  headers: Headers;
  body: string;
  result?: { tools?: { name: string }[]; content?: { text: string }[] };
}

export async function post(url: string, method: string, params: Json, headers: Fields = {}): Promise<Reply> {
  const response = await fetch(url, {
    method: "POST",
    headers: { ...MEDIA_HEADERS, ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  });
  const body = await response.text();
  const { result } = JSON.parse(/^(?:data: ?)?(\{.*)$/m.exec(body)?.[1] ?? "{}") as Pick<Reply, "result">;
  return { status: response.status, headers: response.headers, body, result };
}

export function postStateless(url: string, method: string, params: Json, headers: Fields = {}): Promise<Reply> {
  const sent = stateless(method, params);
  return post(url, method, sent.params, { ...sent.headers, ...headers });
}

export const callTool = (url: string, name: string, args: Json = {}, headers: Fields = {}): Promise<Reply> =>
  postStateless(url, "tools/call", { name, arguments: args }, headers);

/** Sends no body, over plain HTTP. Unlike `fetch`, it can set `Host`. */
export async function statusOf(url: string, options: RequestOptions): Promise<number | undefined> {
  const [response] = (await once(request(url, { ...options, agent: false }).end(), "response")) as [IncomingMessage];
  return response.resume().statusCode;
}

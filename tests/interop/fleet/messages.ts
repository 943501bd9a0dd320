// The shapes that the mock servers and the clients share.
import { RESERVED, type Json } from "../support/protocol.ts";

export interface Message {
  id?: number | string | null;
  method?: string;
  params?: Json;
  result?: Json;
  error?: { code: number; message: string };
}

/** What every tool of a mock server returns. */
export interface Report {
  tag: string;
  server: string;
  pid: number;
  /** The upstream session, and how many calls it has had. A stateless server has one for everybody. */
  session: string;
  count: number;
  /** The gateway's port on the connection that carried the call. */
  port?: number;
  headers?: Record<string, string | string[] | undefined>;
  meta?: Json;
  answer?: string;
}

export const TASKS = { extensions: { [`${RESERVED}tasks`]: {} } };
export const UPDATED = "notifications/resources/updated";
export const TOOLS_CHANGED = "notifications/tools/list_changed";

export const encode = (message: Message): string => JSON.stringify({ jsonrpc: "2.0", ...message });

/** The one resource of a mock upstream. */
export const noteOf = (upstream: string): string => `${upstream}://note`;

// A receiver of OTLP/HTTP with JSON.
import { json } from "node:stream/consumers";
import { listen } from "../../support/listener.ts";
import { eventually, type Rig } from "./rig.ts";

type Attributes = { key: string; value: { stringValue?: string } }[];

interface WireSpan {
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  name: string;
  kind: number;
  startTimeUnixNano: string;
  endTimeUnixNano: string;
  status?: { code?: number };
  attributes: Attributes;
}

interface Export {
  resourceSpans: { resource: { attributes: Attributes }; scopeSpans: { spans: WireSpan[] }[] }[];
}

/** Its attributes include those of its resource. */
type Span = Omit<WireSpan, "attributes"> & { attributes: Record<string, string | undefined> };

const flatten = ({ resourceSpans }: Export): Span[] =>
  resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans
      .flatMap(({ spans }) => spans)
      .map((span) => {
        const pairs = [...resource.attributes, ...span.attributes].map(
          ({ key, value }) => [key, value.stringValue] as const,
        );
        return { ...span, attributes: Object.fromEntries(pairs) };
      }),
  );

export class Collector {
  readonly spans: Span[] = [];
  /** While set, exports are counted and never answered. */
  isStuck = false;
  exports = 0;
  #address = "";

  static async start(rig: Rig): Promise<Collector> {
    const collector = new Collector();
    const { address, stop } = await listen((request, response) => {
      collector.exports++;
      if (collector.isStuck) return;
      const isJson = request.headers["content-type"]?.startsWith("application/json");
      if (request.method !== "POST" || request.url !== "/v1/traces" || !isJson)
        return void response.writeHead(400).end();
      json(request)
        .then((body) => collector.spans.push(...flatten(body as Export)))
        .then(() => response.setHeader("content-type", "application/json").end("{}"))
        .catch(() => response.writeHead(400).end());
    });
    collector.#address = address;
    rig.defer(stop);
    return collector;
  }

  table(sample = "1.0"): string {
    return `[traces]\nendpoint = "http://${this.#address}"\nsample = ${sample}\n`;
  }

  of(traceId: string): Span[] {
    return this.spans.filter((span) => span.traceId === traceId);
  }

  async awaited(traceId: string): Promise<Span> {
    await eventually(`a span of trace ${traceId}`, () => this.of(traceId).length > 0);
    return this.of(traceId)[0]!;
  }
}

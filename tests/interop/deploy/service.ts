// A Service that offers an upstream, and its EndpointSlice.
import { addresses } from "./network.ts";

const [, first] = addresses;

export interface ServiceOptions {
  namespace?: string;
  labelled?: boolean;
  annotations?: Record<string, string>;
  /** Target ports by name. The Service's own ports count up from 80. */
  ports?: Record<string, number>;
  /** Whether each address is ready. */
  endpoints?: Record<string, boolean>;
}

export function describeService(name: string, options: ServiceOptions = {}) {
  const { namespace = "tools", labelled = true, ports = { http: 8000 }, endpoints = { [first]: true } } = options;
  const annotations = Object.entries(options.annotations ?? {}).map(
    ([key, value]) => [`portico-mcp/${key}`, value] as const,
  );
  const labels: Record<string, string> = labelled ? { "portico-mcp/upstream": "true" } : {};
  const service = {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name, namespace, labels, annotations: Object.fromEntries(annotations) },
    spec: { ports: Object.entries(ports).map(([name, targetPort], index) => ({ name, port: 80 + index, targetPort })) },
  };
  const slice = {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { name: `${name}-1`, namespace, labels: { "kubernetes.io/service-name": name } },
    addressType: "IPv4",
    ports: Object.entries(ports).map(([name, port]) => ({ name, port })),
    endpoints: Object.entries(endpoints).map(([address, ready]) => ({ addresses: [address], conditions: { ready } })),
  };
  return { service, slice };
}

// Reads Portico's metrics.

type Labels = Record<string, string>;

export const scrape = async (admin: string): Promise<string> => (await fetch(`${admin}/metrics`)).text();

/** Sums the series that have all of `labels`, on every admin address. */
export async function sumMetric(admins: string[], name: string, labels: Labels = {}): Promise<number> {
  const pages = await Promise.all(admins.map(scrape));
  const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
  return [...pages.join("\n").matchAll(new RegExp(`^${name}(?:\\{(.*)\\})? (\\S+)$`, "gm"))]
    .filter(([, series = ""]) => wanted.every((label) => series.split(",").includes(label)))
    .reduce((total, [, , value]) => total + Number(value), 0);
}

export const countRequests = (admins: string[], labels: Labels): Promise<number> =>
  sumMetric(admins, "portico_requests_total", labels);

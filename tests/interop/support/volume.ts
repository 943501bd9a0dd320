// The two ways in which files reach a gateway's folder.
import { existsSync, mkdtempSync, readlinkSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

export type Files = Record<string, string>;

/** As an editor does. */
export function writeInPlace(folder: string, files: Files): void {
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
}

/** As the kubelet does: each file is a link through `..data`, which is swapped for a link to a new folder. */
export function swapData(folder: string, files: Files): void {
  const [data, fresh] = [join(folder, "..data"), mkdtempSync(join(folder, "..version"))];
  const stale = existsSync(data) && readlinkSync(data);
  writeInPlace(fresh, files);
  symlinkSync(basename(fresh), `${data}_tmp`);
  renameSync(`${data}_tmp`, data);
  for (const name of Object.keys(files)) {
    if (!existsSync(join(folder, name))) symlinkSync(join("..data", name), join(folder, name));
  }
  if (stale) rmSync(join(folder, stale), { recursive: true });
}

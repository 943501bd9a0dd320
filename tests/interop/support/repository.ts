// The repository's own files.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";

export const inRepository = (path: string): string => resolve(import.meta.dirname, "../../..", path);

export const inInterop = (path: string): string => inRepository(`tests/interop/${path}`);

/** A relative path starts at the repository's root. */
export const read = (path: string): string => readFileSync(inRepository(path), "utf8");

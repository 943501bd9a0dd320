// The programs that `run` installs or builds.
import { inInterop, inRepository } from "./repository.ts";

export const binary = process.env.PORTICO_BIN ?? inRepository("target/debug/portico");
export const node = process.execPath;
export const python = inInterop(".venv/bin/python");

/** The script of one of the official npm packages. */
export const published = (name: string): string =>
  inInterop(`node_modules/@modelcontextprotocol/${name}/dist/index.js`);

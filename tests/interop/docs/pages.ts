// The manual's pages, and the blocks in them.
import { readdirSync } from "node:fs";
import { inRepository, read } from "../support/repository.ts";

export const inDocs = readdirSync(inRepository("docs")).filter((name) => name.endsWith(".md"));
export const pages = ["README.md", "CHANGELOG.md", ...inDocs.map((name) => `docs/${name}`)];

const fence = /^ *```(\w*)\n([^]*?)^ *```$/gm;

export const prose = (path: string): string => read(path).replaceAll(fence, "");

export interface Block {
  language: string;
  text: string;
  line: number;
  /** The last `toml` block before this one in its section. */
  sample: string;
}

export function blocksOf(page: string): Block[] {
  const source = read(page);
  const blocks: Block[] = [];
  let [sample, end] = ["", 0];
  for (const { 0: whole, 1: language = "", 2: text = "", index } of source.matchAll(fence)) {
    if (/^#+ /m.test(source.slice(end, index))) sample = "";
    blocks.push({ language, text, line: source.slice(0, index).split("\n").length, sample });
    if (language === "toml") sample = text;
    end = index + whole.length;
  }
  return blocks;
}

export function commandsOf({ text }: Block): { command: string; comment: string }[] {
  const lines = text.replaceAll(/\\\n\s*/g, "").split("\n");
  return lines
    .map((line) => line.trim().split(/(?:^|\s+)# /))
    .map(([command = "", comment = ""]) => ({ command, comment }))
    .filter(({ command }) => command !== "");
}

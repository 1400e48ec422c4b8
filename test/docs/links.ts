import { existsSync, readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Page } from "../../scripts/docs/pages.ts";
import { FENCE } from "./blocks.ts";

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(text: string) {
  const headings = [...text.replace(FENCE, "").matchAll(/^#+ (.*)/gm)].map(([, heading]) => heading.toLowerCase());
  return headings.map((heading) => heading.replace(/[^\p{L}\d _-]/gu, "").replaceAll(" ", "-"));
}

/** The relative links and images of a page that lead nowhere. */
export function brokenLinks({ name, path, text }: Page) {
  const prose = text.replace(FENCE, "").replace(/`[^`\n]*`/g, "");
  const targets = [...prose.matchAll(/\]\((?!\w+:)([^)\s]+)/g)].map(([, target]) => target);
  const isBroken = (target: string) => {
    const [file, anchor] = target.split("#");
    const linked = resolve(dirname(path), file);
    if (!existsSync(linked)) return true;
    return anchor !== undefined && !anchorsOf(file ? readFileSync(linked, "utf8") : text).includes(anchor);
  };
  return targets.filter(isBroken).map((target) => `${name}: ${target}`);
}

// Runs the manual's programs as they stand. Those of one page share a project, in the order in which they are read.
import { execFile, execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readPages } from "../../scripts/docs/pages.ts";
import { describeWith, lab } from "../support/lab.ts";
import { type Block, blocksOf, isRun } from "./blocks.ts";
import { connectToLab, makeProject, type Project, write } from "./project.ts";

const container = `manual-${randomUUID()}`;
/** The lab's image, with a label that the examples' snapshots inherit. */
const image = `lab.local/${container}:1`;

const docker = (...args: string[]) => execFileSync("docker", args, { encoding: "utf8" });

/** The only edits: the lab has no registry, and other tests use its engine too. */
function forLab(code: string) {
  return code.replaceAll("python:3.13-slim", image).replaceAll('container: "dev"', `container: "${container}"`);
}

function commandFor({ language, code }: Block, { folder }: Project) {
  if (language === "sh") return ["bash", "-euo", "pipefail", "-c", forLab(code)];
  write(join(folder, `example.${language}`), forLab(code));
  return [lab.node24, `example.${language}`];
}

async function run(block: Block, project: Project) {
  const [program, ...args] = commandFor(block, project);
  const running = promisify(execFile)(program, args, { cwd: project.folder, env: project.env, timeout: 150_000 });
  running.child.stdin.end();
  const { stdout, stderr } = await running;
  const promised = [...block.code.matchAll(/(?:\/\/|#) prints: (.*)/g)].map(([, text]) => text);
  for (const text of promised) expect(stdout).toContain(text);
  if (block.language !== "sh") expect(stderr).toBe("");
}

describeWith(["docker", "ssh", "apptainer", "programs"], "the manual's programs and command lines", () => {
  beforeAll(() => {
    docker("run", "--detach", "--init", "--network", "none", "--name", container, lab.pythonImage, "sleep", "900");
    docker("commit", "--change", `LABEL ${container}=1`, container, image);
  });
  afterAll(() => {
    docker("rm", "--force", container);
    const newestFirst = docker("images", "--all", "--quiet", "--filter", `label=${container}`).trim().split("\n");
    docker("rmi", "--force", "--no-prune", ...newestFirst);
  });

  for (const page of readPages()) {
    const blocks = blocksOf(page).filter((block) => isRun(block) && ["ts", "js", "sh"].includes(block.language));
    if (blocks.length === 0) continue;
    describe(page.name, () => {
      let project: Project;
      beforeAll(() => {
        project = makeProject();
        connectToLab(project);
      });
      for (const block of blocks) test(`line ${block.line} runs, and prints what it says`, () => run(block, project));
    });
  }
});

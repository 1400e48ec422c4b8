import { mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { asModel, governed, ONCE } from "./support.ts";

describe.each(["resident", "one-shot"])("with the %s driver", (driver) => {
  test("a rule holds by whatever name the file is reached", async () => {
    const { env, folder, asked } = await governed({ deny: [{ path: "./keep" }] }, [], { driver });
    mkdirSync(join(folder, "keep/in"), { recursive: true });
    symlinkSync("keep/in", join(folder, "door"));
    symlinkSync("keep/new\n", join(folder, "dangling"));
    const paths = ["keep/a", `${folder}//keep/./b/c`, "door/a", "door/../a", "dangling", "none/../door/a", "KEEP/a"];
    for (const path of paths) await expect(env.files.write(path, ""), path).rejects.toThrow('deny rule "./keep"');
    await env.files.write("keeper/it's $a", "");
    await env.files.remove("door");
    expect([readdirSync(join(folder, "keep"), { recursive: true }), asked]).toEqual([["in"], []]);
  });
});

test("a redirection is a write, in whichever folder the command may be by then", async () => {
  const { env, folder, asked } = await governed({ deny: [{ path: "./keep" }, { path: "~/.ssh" }] });
  mkdirSync(join(folder, "keep"));
  for (const command of ["echo > keep/a", "cd keep && echo >> a", "sh -c ': &> keep/a'", ": > ~/.ssh/a"]) {
    await expect(env.execute(command), command).rejects.toThrow("matches the deny rule");
  }
  for (const command of ["echo > $A", "cd $A; echo > a", "for a in 1; do cd keep; done; echo > a"]) {
    await expect(env.execute(command), command).rejects.toThrow("might match the deny rule");
  }
  expect(asked).toHaveLength(3);
  expect((await env.execute("mkdir b && cd b && echo a > a 2>/dev/null; cat < a")).stdout).toBe("a\n");
});

test("removing a folder is held back by a rule on what it may hold", async () => {
  const { env, folder } = await governed({ deny: [{ path: "./a/keep" }, { path: "*.pem" }] });
  for (const name of ["a/keep", "b"]) mkdirSync(join(folder, name), { recursive: true });
  writeFileSync(join(folder, "c"), "");
  await expect(env.files.remove("a/", { recursive: true })).rejects.toThrow('matches the deny rule "./a/keep"');
  await expect(env.files.remove("b", { recursive: true })).rejects.toThrow('might match the deny rule "*.pem"');
  await expect(env.files.write("b/.x/y.pem", "")).rejects.toThrow('matches the deny rule "*.pem"');
  await env.files.remove("c");
  expect(readdirSync(folder)).toEqual(["a", "b"]);
});

test("an allow rule starts at the first folder, and no link leads out of it", async () => {
  const { env, folder, asked } = await governed({ allow: [{ path: "src/**/*.ts" }, { path: "out/**" }] });
  for (const name of ["out", "other"]) mkdirSync(join(folder, name));
  symlinkSync("../other", join(folder, "out/link"));
  const write = (path) => asModel(() => env.files.write(path, ""));
  for (const path of ["src/a.ts", "src/b/c.ts", "out/a"]) await write(path);
  for (const path of ["src/a.js", "other/src/a.ts", "out/../a", "out/link/a"])
    await expect(write(path)).rejects.toThrow();
  expect(asked.at(-1).action).toEqual({ kind: "write", path: join(folder, "other/a") });
  rmSync(join(folder, "out"), { recursive: true });
  symlinkSync("other", join(folder, "out"));
  await expect(write("out/a")).rejects.toMatchObject({ code: "denied" });
});

test("a write goes where it was approved to go, or where the approver sent it", async () => {
  const wander = () => env.execute("mkdir far && cd far").then(() => ONCE);
  const policy = { ask: [{ path: "*.txt" }] };
  const { env, folder } = await governed(policy, [wander, { decision: "edit", arguments: { path: "c.txt" } }]);
  await env.files.write("a.txt", "");
  await env.files.write("b.txt", "");
  expect(readdirSync(folder, { recursive: true }).sort()).toEqual(["a.txt", "far", "far/c.txt"]);
});

import { describeWith } from "../support/lab.ts";
import { cut, fillHost, fillSandbox, freeze, killResident, restart } from "./faults.ts";
import { testFault, useWorld } from "./matrix.ts";
import { startSshd } from "./servers.ts";

describeWith("ssh", "on SSH", () => {
  const world = useWorld(startSshd);
  testFault(world, cut, ["push", "pull", "Run"]);
  testFault(world, freeze, ["command", "pull", "Run", "cleanup"]);
  const oneShot = { name: "the one-shot driver's link freezes", options: { linkTimeoutMs: 4000, driver: "one-shot" } };
  // Later in a call, a bare `sh` may be waiting for its script. That has no tag yet, and stays as its session does.
  testFault(world, { ...freeze, ...oneShot, atOnce: true, during: ["push"] }, ["push"]);
  testFault(world, killResident, ["push", "pull", "cleanup"]);
  testFault(world, restart, ["command", "push", "Run"]);
  testFault(world, fillSandbox, ["command", "push"]);
  testFault(world, fillHost("files", 400_000, ["pull", "Run"]), ["pull", "Run"]);
  testFault(world, fillHost("state", 4097, ["push", "pull"]), ["pull"]);
  testFault(world, fillHost("records", 20_000, ["command", "pull", "Run"]), ["command", "Run"]);
});

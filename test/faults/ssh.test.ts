import { describeWith } from "../support/lab.ts";
import { cut, fillHost, fillSandbox, freeze, killResident, restart } from "./faults.ts";
import { testFault, useWorld } from "./matrix.ts";
import { startSshd } from "./servers.ts";

describeWith("ssh", "on SSH", () => {
  const world = useWorld(startSshd);
  testFault(world, cut, ["start", "pull", "Run"]);
  testFault(world, freeze, ["command", "Run", "cleanup"]);
  const oneShot = { name: "the one-shot driver's link freezes", options: { linkTimeoutMs: 4000, driver: "one-shot" } };
  testFault(world, { ...freeze, ...oneShot, during: ["push"] }, ["push"]);
  testFault(world, killResident, ["push"]);
  testFault(world, restart, ["command", "Run"]);
  testFault(world, fillSandbox, ["command", "push"]);
  testFault(world, fillHost("files", 400_000, ["pull", "Run"]), ["pull", "Run"]);
  testFault(world, fillHost("state", 4097, ["push", "pull"]), ["pull"]);
  testFault(world, fillHost("records", 20_000, ["command", "pull", "Run"]), ["command"]);
});

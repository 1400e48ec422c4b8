import { describeWith } from "../support/lab.ts";
import { cut, fillHost, fillSandbox, freeze, killResident, restart } from "./faults.ts";
import { testFaults, useWorld } from "./matrix.ts";
import { startSshd } from "./servers.ts";

describeWith("ssh", "on SSH", () => {
  const world = useWorld(startSshd);
  testFaults(world, [
    ...[cut, freeze, killResident, restart, fillSandbox],
    fillHost("files", 400_000, ["pull", "Run"]),
    fillHost("state", 4097, ["push", "pull"]),
    fillHost("records", 20_000, ["command", "pull", "Run"]),
  ]);
});

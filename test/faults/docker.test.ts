import { describeWith } from "../support/lab.ts";
import { cut, fillSandbox, freeze, killResident, removeContainer, restart } from "./faults.ts";
import { testFault, useWorld } from "./matrix.ts";
import { startEngine } from "./servers.ts";

describeWith("docker", "on Docker", () => {
  const world = useWorld(startEngine);
  testFault(world, killResident, ["command", "Run"]);
  testFault(world, removeContainer, ["command"]);
  testFault(world, fillSandbox, ["Run"]);
  // A container ends with the connection that holds it.
  testFault(world, { ...cut, fatal: true }, ["start", "command", "cleanup"]);
  testFault(world, { ...restart, fatal: true }, ["pull"]);
  testFault(world, freeze, ["push"]);
});

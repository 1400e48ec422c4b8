import { describeWith } from "../support/lab.ts";
import { cut, fillSandbox, freeze, killResident, removeContainer, restart } from "./faults.ts";
import { testFault, useWorld } from "./matrix.ts";
import { startEngine } from "./servers.ts";

describeWith("docker", "on Docker", () => {
  const world = useWorld(startEngine);
  testFault(world, killResident, ["command", "Run"]);
  testFault(world, removeContainer, ["command", "pull", "Run"]);
  testFault(world, fillSandbox, ["Run"]);
  // A container ends with the connection that holds it.
  testFault(world, { ...cut, fatal: true }, ["command", "cleanup"]);
  testFault(world, { ...restart, fatal: true }, ["pull"]);
  testFault(world, { ...freeze, during: ["command", "push", "pull", "Run"] }, ["push"]);
  // A request to the engine that freezes on its way is given two minutes, which is too long to wait for here.
  testFault(world, { ...freeze, during: ["cleanup"], atOnce: true }, []);
});

// Three replicas that share a Valkey, and nothing else.
import { Replica, type ReplicaOptions } from "./replica.ts";
import { eventually, type Rig } from "./rig.ts";
import { Valkey } from "./valkey.ts";

interface Fleet {
  valkey: Valkey;
  replicas: [Replica, Replica, Replica];
  /** Starts one more. */
  join: () => Promise<Replica>;
}

export async function storeIs(state: "up" | "down", replicas: Replica[]): Promise<void> {
  for (const replica of replicas) {
    const isUp = async (): Promise<boolean> => (await replica.metric("portico_fleet_up")) === 1;
    await eventually(`${replica.url} to find the store ${state}`, async () => (await isUp()) === (state === "up"));
  }
}

export async function startFleet(rig: Rig, tables: string, options: ReplicaOptions = {}): Promise<Fleet> {
  const valkey = await Valkey.start(rig);
  const join = async (): Promise<Replica> => {
    const replica = await Replica.start(rig, valkey.table() + tables, options);
    await storeIs("up", [replica]);
    return replica;
  };
  return { valkey, join, replicas: await Promise.all([join(), join(), join()]) };
}

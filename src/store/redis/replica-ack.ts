import type { Server } from './server.js'

export const UNACKNOWLEDGED = 'a replica did not acknowledge the write'
const LONGEST_SLICE_MS = 250

interface Waiter {
  connection: number
  deadline: number
  onAck(failure?: string): void
}

/**
 * WAIT covers every earlier write of its connection, so one call serves all the batches before it. It also
 * blocks that connection, so it waits in slices and lets replays through between them.
 */
export class ReplicaAck {
  private waiters: Waiter[] = []
  private running = false

  constructor(
    private readonly server: Server,
    private readonly timeout: number,
  ) {}

  after(waiter: Waiter): void {
    this.waiters.push(waiter)
    if (this.running) return
    this.running = true
    // Later, so that replies which arrived together share the call.
    queueMicrotask(() => this.run())
  }

  private async run(): Promise<void> {
    while (this.waiters.length > 0) {
      const covered = this.waiters
      this.waiters = []
      const { client, connection } = this.server
      const { required } = this.server.replicas
      const slice = Math.min(Math.ceil(this.timeout / 4), LONGEST_SLICE_MS)
      const replicas = await client.wait(required, slice).catch((error: Error) => error)
      for (const waiter of covered) {
        if (replicas instanceof Error) waiter.onAck(replicas.message)
        else if (waiter.connection !== connection)
          waiter.onAck('the connection was lost before a replica had the write')
        else if (replicas >= required) waiter.onAck()
        else if (performance.now() > waiter.deadline) waiter.onAck(UNACKNOWLEDGED)
        else this.waiters.push(waiter)
      }
    }
    this.running = false
  }
}

import { digest } from '../../base/digest.js'
import type { Server } from './server.js'

/** Names the set of processes that hold the data, and knows which of them may take new keys. */
export class Epochs {
  current = ''
  private processes: string[] = []
  private admitted: (string | undefined)[] = []

  /** Without `holdsBack`, as for a command that remembers nothing, every process is admitted. */
  constructor(private readonly holdsBack: boolean) {}

  /** Gives the epoch if it is a new one. */
  update(primaries: Server[]): string | undefined {
    const processes = primaries.flatMap(({ identity }) => identity ?? []).sort()
    if (processes.length === 0 || processes.join() === this.processes.join()) return undefined
    this.admitted = processes.filter((identity) => this.admitted.includes(identity))
    this.processes = processes
    this.current = digest(processes.join()).slice(0, 16)
    return this.current
  }

  admit(epoch: string): void {
    if (epoch === this.current) this.admitted = this.processes
  }

  admits({ identity }: Server): boolean {
    return !this.holdsBack || this.admitted.includes(identity)
  }
}

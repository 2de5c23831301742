import { Alarm } from '../../base/alarm.js'
import type { DictionaryStore } from '../../records/compression/dictionary-store.js'
import { type Forgetting, NO_BYTES, StoreError } from '../../store/backend.js'
import type { Store } from '../../store/store.js'
import type { Leases } from '../leases.js'
import type { Memory } from './memory.js'
import { type Phase, ROSTER_CHANGED, Roster, type Status } from './roster.js'
import { type Step, WriteBack } from './write-back.js'

/** An instance that nobody here has heard of gets this long to connect and say so. */
const GRACE_MS = 500
const LEAST_PATIENCE_MS = 3000
const POLL_MS = 50
const LONGEST_START_MS = 2000
const PULSE_TTL = 86_400_000

export interface RecoveryReport {
  /** `unsure` means that nothing was seen to be missing, but an instance never reported. */
  verdict: 'intact' | 'lost' | 'unsure'
  /** The keys and lock grants that this instance wrote back. */
  restored: number
  grants: number
  /** Instances that did not report in time. */
  silent: string[]
  /** Keys that started before this time may be lost for good. */
  lostBefore: number
}

export interface RecoveryObserver {
  storeChanged(): void
  storeRecovered(report: RecoveryReport): void
  warn(message: string): void
}

/** Thrown inside a recovery that a later epoch, or the end of the process, has overtaken. */
const OVERTAKEN = Symbol('overtaken')

/** Keeps a store that may have forgotten from taking new keys, until every instance has written back its own. */
export class Recovery {
  isWritingBack = false
  private readonly roster: Roster
  private readonly alarm = new Alarm()
  private readonly admitted = new Alarm()
  private readonly pulseName: string
  /** Counts up in the store, so that a loss shows even when it took none of this instance's keys. */
  private pulse = 0
  private epoch = ''
  private sawLoss = false
  private isDue = false
  private isStopped = false
  private hasAdmitted = false

  constructor(
    private readonly store: Store,
    private readonly forgetting: Forgetting,
    private readonly memory: Memory,
    private readonly dictionaries: DictionaryStore,
    { instance, lease }: Pick<Leases, 'instance' | 'lease'>,
    private readonly observer: RecoveryObserver,
  ) {
    this.roster = new Roster(store, instance, Math.max(lease, LEAST_PATIENCE_MS))
    this.pulseName = `inp${instance}`
  }

  onEpoch(epoch: string): void {
    if (this.hasAdmitted) this.observer.storeChanged()
    this.epoch = epoch
    this.isDue = true
    this.isWritingBack = this.hasAdmitted
    this.alarm.ring()
  }

  onMessage(text: string): void {
    if (text === ROSTER_CHANGED) this.alarm.ring()
  }

  /** If the store is up, resolves once it admits keys, so that the first requests are not refused. */
  async start(): Promise<void> {
    this.run()
    if (this.epoch) await this.admitted.sleep(LONGEST_START_MS)
  }

  /** So that nobody waits for this instance again. */
  async stop(): Promise<void> {
    this.isStopped = true
    this.alarm.ring()
    const leaving = [
      this.roster.publish(this.status('left')),
      this.store.settle([this.pulseName], NO_BYTES, NO_BYTES, 0),
    ]
    this.store.announce(ROSTER_CHANGED)
    await Promise.allSettled(leaving)
  }

  private async run(): Promise<void> {
    while (!this.isStopped) {
      try {
        if (this.isDue) await this.recover()
        else if (this.epoch) await this.beat()
      } catch (error) {
        // A beat that the store refuses is followed by the next.
        if (error !== OVERTAKEN && !(error instanceof StoreError)) {
          this.observer.warn(`the write-back failed, and will start again: ${(error as Error).stack}`)
          await this.alarm.sleep(GRACE_MS)
          this.isDue = true
        }
      }
      if (!this.isDue) await this.alarm.sleep(this.roster.patience / 3)
    }
  }

  private async beat(): Promise<void> {
    const pulse = this.pulse + 1
    const pulsing = this.store.settle([this.pulseName], NO_BYTES, Buffer.from(String(pulse)), PULSE_TTL)
    await Promise.all([this.roster.publish(this.status('admitting')), pulsing])
    this.pulse = pulse
    if (!this.isDue) this.roster.forgetSilent()
  }

  private async recover(): Promise<void> {
    const { epoch, hasAdmitted } = this
    this.isDue = false
    this.sawLoss = false
    const listed = await this.publish('writing')
    const began = performance.now()
    if (!hasAdmitted) this.store.announce(ROSTER_CHANGED)

    const written = hasAdmitted ? await this.writeBack() : undefined
    const isLate = !hasAdmitted && [...listed.values()].some((it) => it.epoch === epoch && it.phase === 'admitting')
    const silent = isLate ? [] : await this.awaitKnown(began)
    if (written) await this.runSteps(written.secondLook(), 'waiting')
    const others = isLate ? [] : await this.awaitAllReady(began)

    this.forgetting.admit(epoch)
    this.hasAdmitted = true
    this.admitted.ring()
    this.alarm.ring()
    if (!written) return
    const all = [...others, this.status('ready')]
    this.observer.storeRecovered({
      verdict: all.some(({ sawLoss }) => sawLoss) ? 'lost' : silent.length > 0 ? 'unsure' : 'intact',
      restored: written.restored,
      grants: written.grants,
      silent,
      lostBefore: Math.max(
        // The instance that has been here longest has seen the most.
        Math.min(...all.map(({ completeSince }) => completeSince)),
        ...all.map(({ droppedUntil }) => droppedUntil),
        silent.length > 0 ? Date.now() : 0,
      ),
    })
  }

  private async writeBack(): Promise<WriteBack> {
    const checkPulse = async (): Promise<void> => {
      this.sawLoss = Number(String(await this.store.read(this.pulseName))) < this.pulse
    }
    const { mayHaveLost } = this.forgetting
    await this.runSteps([checkPulse, () => this.dictionaries.writeBack(mayHaveLost)], 'writing')
    const writeBack = new WriteBack(this.store, this.memory, mayHaveLost)
    for (const batch of writeBack.batches()) await this.runSteps(batch, 'writing')
    this.sawLoss ||= writeBack.restored > 0
    this.isWritingBack = false
    return writeBack
  }

  /** Repeats the steps that fail. The status goes with each try, so that the others keep waiting. */
  private async runSteps(steps: Step[], phase: Phase): Promise<void> {
    for (let left = steps; left.length > 0; ) {
      const [results] = await Promise.all([Promise.allSettled(left.map((step) => step())), this.publish(phase)])
      left = left.filter((_, i) => results[i]?.status === 'rejected')
      if (left.length > 0) await this.alarm.sleep(POLL_MS)
    }
  }

  /** Waits until each known instance has written back. Gives those that stayed silent for too long, or died at it. */
  private async awaitKnown(began: number): Promise<string[]> {
    const { roster } = this
    for (;;) {
      const listed = await this.publish('waiting')
      const silent = [...roster.known.keys()].filter((instance) => listed.get(instance)?.epoch !== this.epoch)
      const writing = [...listed].filter(([, it]) => it.epoch === this.epoch && it.phase === 'writing')
      const isOverdue = performance.now() - began > roster.patience
      if (isOverdue && writing.length > 0) {
        this.observer.warn(`new keys wait for the write-back of instance ${writing.map(([instance]) => instance)}`)
      } else if (writing.length === 0 && (silent.length === 0 || isOverdue)) {
        for (const instance of silent) roster.forget(instance)
        return silent
      }
      await this.alarm.sleep(POLL_MS)
    }
  }

  /** Another instance may still be writing, or waiting for one that only it knows. */
  private async awaitAllReady(began: number): Promise<Status[]> {
    for (;;) {
      const hasHadGrace = performance.now() - began >= GRACE_MS
      const others = [...(await this.publish('ready')).values()].filter(({ epoch }) => epoch === this.epoch)
      if (hasHadGrace && others.every(({ phase }) => phase === 'ready' || phase === 'admitting')) return others
      await this.alarm.sleep(POLL_MS)
    }
  }

  /** Tries until the store takes it. */
  private async publish(phase: Phase): Promise<Map<string, Status>> {
    while (!this.isDue && !this.isStopped) {
      const listed = await this.roster.publish(this.status(phase)).catch(() => this.alarm.sleep(POLL_MS))
      if (listed && !this.isDue) return listed
    }
    throw OVERTAKEN
  }

  private status(phase: Phase): Status {
    const { epoch, sawLoss, roster, memory } = this
    return { phase, epoch, sawLoss, completeSince: roster.completeSince, droppedUntil: memory.journal.droppedUntil }
  }
}

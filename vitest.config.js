import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/**/*.test.js'],
    globalSetup: 'test/support/setup.js',
    // Tests start real processes, so they are slow on a busy machine. They also wait a lot, so two share each core.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 4,
  },
})

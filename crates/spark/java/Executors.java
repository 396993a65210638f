// Waiting for executors, which Spark alone would do for ever.
package ferrodml;

import org.apache.spark.SparkContext;

final class Executors extends Thread {
    private static final long POLL_MILLIS = 50L;
    /** With no number to expect, the executors are taken to be all there once none has come for this long. */
    private static final long SETTLED_MILLIS = 1500L;

    private final Channel channel;
    private final SparkContext context;
    private final long patienceMillis;

    Executors(Channel channel, long patienceSeconds) {
        this.channel = channel;
        context = channel.context;
        patienceMillis = 1000L * patienceSeconds;
        setDaemon(true);
    }

    static int count(SparkContext context) {
        return context.isLocal() ? 1 : context.getExecutorIds().size();
    }

    static boolean areDynamic(SparkContext context) {
        return !context.isLocal() && context.getConf().getBoolean("spark.dynamicAllocation.enabled", false);
    }

    /** Returns when the first executors are there, and watches them from then on. */
    void await() throws InterruptedException {
        if (context.isLocal()) {
            return;
        }
        if (areDynamic(context)) {
            start();
            // The size of blocks depends on an executor's cores, and none may come before there is a task.
            context.range(0L, 1L, 1L, 1).count();
            return;
        }
        int expected = context.getConf().getInt("spark.executor.instances", Integer.MAX_VALUE);
        int seen = 0;
        long since = System.currentTimeMillis();
        while (seen < expected) {
            Thread.sleep(POLL_MILLIS);
            long now = System.currentTimeMillis();
            if (count(context) != seen) {
                seen = count(context);
                since = now;
            } else if (context.isStopped() || (seen == 0 && now - since > patienceMillis)) {
                throw new IllegalStateException(complaint());
            } else if (seen > 0 && now - since > (expected == Integer.MAX_VALUE ? SETTLED_MILLIS : patienceMillis / 4)) {
                break;
            }
        }
        start();
    }

    public void run() {
        boolean mayIdle = areDynamic(context);
        long since = System.currentTimeMillis();
        while (System.currentTimeMillis() - since <= patienceMillis) {
            java.util.concurrent.locks.LockSupport.parkNanos(1000000000L);
            if (count(context) > 0 || (mayIdle && !channel.needsExecutors)) {
                since = System.currentTimeMillis();
            }
        }
        channel.complaint = complaint();
        System.err.println("ERROR " + channel.complaint);
        channel.exit();
    }

    private String complaint() {
        return "the cluster has offered no executor for " + patienceMillis / 1000L + " seconds";
    }
}

// How many tasks the cluster runs at once, which decides the number and the size of blocks.
package ferrodml;

import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;

final class Cores {
    /** Dynamic allocation adds executors only for tasks that wait, so this many cores are expected before they come. */
    private static final long MOST_EXPECTED = 32L;

    private final SparkContext context;
    private final SparkConf conf;
    /** The most that were seen. They never fall, since matrices in different blocks must be shuffled to meet. */
    private int ofAll = 1;
    private int ofOne = 1;

    Cores(SparkContext context) {
        this.context = context;
        conf = context.getConf();
    }

    /** Looks at the cluster again, and gives the cores of all executors. */
    long ofAll() {
        int executors;
        int slots;
        // An executor that comes or goes in between would spoil the quotient.
        do {
            executors = Executors.count(context);
            slots = context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile());
        } while (executors != Executors.count(context));
        ofAll = Math.max(ofAll, slots);
        if (executors > 0) {
            ofOne = Math.max(ofOne, (slots + executors - 1) / executors);
        }
        return conf.getLong("spark.default.parallelism", Math.max((long) ofAll, expected()));
    }

    long ofOne() {
        return ofOne;
    }

    private long expected() {
        if (!Executors.areDynamic(context)) {
            return 0L;
        }
        long most = conf.getInt("spark.dynamicAllocation.maxExecutors", Integer.MAX_VALUE);
        long least = conf.getInt("spark.dynamicAllocation.minExecutors", 0);
        long initial = Math.max(least, (long) conf.getInt("spark.dynamicAllocation.initialExecutors", 0));
        return Math.max(initial * ofOne, Math.min(most * ofOne, MOST_EXPECTED));
    }
}

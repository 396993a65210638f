// How `spark.executor.memory` is divided between the Java heap and the native pool, so that both fit in one container.
package ferrodml;

import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;

final class Memory {
    private static final String POOL_BYTES = "spark.ferrodml.poolBytes";
    /** Spark refuses a heap below 450 MiB, and a collector hides some of it. */
    private static final long LEAST_HEAP_MIB = 512L, LEAST_NATIVE_MIB = 128L;
    /** The part of the heap that Spark gives to neither storage nor execution. */
    private static final long RESERVED_BYTES = 300L << 20;
    /** One in so many bytes of the pool may belong to blocks that Spark has dropped without closing them. */
    private static final long GARBAGE_SHARE = 8L;

    /** Of this executor. */
    static final class Own {
        static final long POOL = poolBytes(SparkEnv.get().conf());
        static final long GARBAGE = POOL / GARBAGE_SHARE;

        /** What a block counts for in Spark's storage memory, which is sized by the heap. So both fill up together. */
        static long charge(long bytes) {
            double usable = (double) (Runtime.getRuntime().maxMemory() - RESERVED_BYTES);
            return (long) Math.ceil(bytes * usable / (POOL - GARBAGE));
        }
    }

    /** Under a `local` master, the executor is the driver, and no container is asked for. */
    static long poolBytes(SparkConf conf) {
        return conf.getLong(POOL_BYTES, Runtime.getRuntime().maxMemory());
    }

    /** Shrinks the executors' heap, and leaves what Spark asks of the cluster manager as the user has set it. */
    static void divide(SparkConf conf) {
        String master = conf.get("spark.master");
        if (master.equals("local") || master.startsWith("local[")) {
            return;
        }
        long whole = conf.getSizeAsMb("spark.executor.memory", "1g");
        long heap = Math.max(LEAST_HEAP_MIB, 256L + whole / 4);
        long rest = whole - heap;
        if (rest < LEAST_NATIVE_MIB) {
            throw new IllegalArgumentException("spark.executor.memory must be at least "
                    + (LEAST_HEAP_MIB + LEAST_NATIVE_MIB) + "m, but is " + whole + "m");
        }
        // The pool does not count the copy of a block on its way to or from Java.
        conf.set(POOL_BYTES, String.valueOf((rest << 20) / 16 * 15));
        if (master.startsWith("k8s") || master.equals("yarn")) {
            // These ask for the sum of the two, and Kubernetes lets no option of ours override the heap's size.
            conf.set("spark.executor.memoryOverhead", (overhead(conf, whole) + rest) + "m");
            conf.set("spark.executor.memory", heap + "m");
        } else {
            // A standalone worker counts only spark.executor.memory, and would start too many executors if that shrank.
            String options = conf.get("spark.executor.extraJavaOptions", "");
            String initial = options.contains("-Xms") ? " -Xms" + heap + "m" : "";
            conf.set("spark.executor.extraJavaOptions", options + initial + " -XX:MaxHeapSize=" + heap + "m");
        }
    }

    /** What Spark would add to an executor of `whole` MiB. */
    private static long overhead(SparkConf conf, long whole) {
        boolean isKubernetes = conf.get("spark.master").startsWith("k8s");
        double usual = isKubernetes ? conf.getDouble("spark.kubernetes.memoryOverheadFactor", 0.1) : 0.1;
        long share = (long) (whole * conf.getDouble("spark.executor.memoryOverheadFactor", usual));
        long least = conf.getSizeAsMb("spark.executor.minMemoryOverhead", "384m");
        return conf.getSizeAsMb("spark.executor.memoryOverhead", Math.max(share, least) + "m");
    }
}

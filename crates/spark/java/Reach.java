// The run of a parent's partitions that each partition of a stage reads.
package ferrodml;

import org.apache.spark.NarrowDependency;
import org.apache.spark.rdd.RDD;
import scala.collection.immutable.List;

final class Reach extends NarrowDependency {
    /** A start and an end for each partition, or nothing if each reads the one of its own number. */
    private final int[] bounds;

    Reach(RDD parent, int[] bounds) {
        super(parent);
        this.bounds = bounds;
    }

    int start(int partition) {
        return bounds.length == 0 ? partition : bounds[2 * partition];
    }

    int end(int partition) {
        return bounds.length == 0 ? partition + 1 : bounds[2 * partition + 1];
    }

    public List getParents(int partition) {
        return Scala.range(start(partition), end(partition));
    }
}

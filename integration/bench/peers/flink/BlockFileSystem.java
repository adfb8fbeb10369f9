import java.net.URI;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.BlockLocation;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.FileSystemFactory;
import org.apache.flink.core.fs.local.LocalFileSystem;
import org.apache.flink.core.plugin.PluginManager;

/**
 * The local files, each in one block for every core. Flink splits a file only at its blocks, and
 * takes a local file for one block, so it would otherwise parse all of it in one thread.
 */
final class BlockFileSystem extends LocalFileSystem implements FileSystemFactory {
    static final String SCHEME = "blocks";

    static void register() {
        FileSystem.initialize(new Configuration(), new PluginManager() {
            @Override
            public <P> Iterator<P> load(Class<P> service) {
                return service == FileSystemFactory.class
                    ? List.of(service.cast(new BlockFileSystem())).iterator()
                    : Collections.emptyIterator();
            }
        });
    }

    @Override
    public String getScheme() {
        return SCHEME;
    }

    @Override
    public FileSystem create(URI uri) {
        return this;
    }

    @Override
    public URI getUri() {
        return URI.create(SCHEME + ":///");
    }

    @Override
    public BlockLocation[] getFileBlockLocations(FileStatus file, long start, long length) {
        BlockLocation[] blocks = new BlockLocation[Job.CORES];
        for (int i = 0; i < blocks.length; i++) {
            long from = file.getLen() * i / blocks.length;
            long until = file.getLen() * (i + 1) / blocks.length;
            blocks[i] = new Block(from, until - from);
        }
        return blocks;
    }

    private record Block(long getOffset, long getLength) implements BlockLocation {
        @Override
        public String[] getHosts() {
            return new String[0];
        }

        @Override
        public int compareTo(BlockLocation other) {
            return Long.compare(getOffset, other.getOffset());
        }
    }
}
